import contextlib
import sys

import psutil
import pytest

from harness import ENDLESS, wait_until
from ray_cluster import RayCluster

RAY = ["cluster.launcher=ray", "cluster.poll=300ms", "cluster.idle_timeout=1s"]


@pytest.fixture(scope="module")
def cluster(tmp_path_factory):
    with RayCluster(tmp_path_factory.mktemp("ray"), gpus=1) as started:
        yield started


@pytest.fixture
def ray(project, cluster):
    project.prefix = cluster.prefix
    project.environment |= cluster.environment
    return cluster


def actors_on(ray):
    def is_ours(process):
        with contextlib.suppress(psutil.NoSuchProcess):
            return "sluice" in process.name()

    return [process for host in ray.hosts for process in filter(is_ours, host.processes())]


def test_ray_reserves_what_the_actors_need_and_gets_it_all_back(project, ray):
    needs = ["learner.resources={learner_pool: 1.5}", "learner.count=2"]
    launcher = project.start(ENDLESS, *RAY, f"cluster.ray_python={sys.executable}", *needs)
    project.train_on()
    hosts = project.hosts()
    learners = wait_until(lambda: project.nodes("learner"))
    assert [hosts[name]["address"] for name in learners] == [ray.hosts[1].address] * 2
    wait_until(lambda: ray.available() == ray.idle | {"CPU": 4, "learner_pool": 1})

    project.scale(generation=2)
    wait_until(lambda: ray.available()["CPU"] == 3)
    project.scale(generation=1)
    wait_until(lambda: ray.available()["CPU"] == 4)
    project.stop(launcher)
    wait_until(lambda: ray.available() == ray.idle and not actors_on(ray))
    project.finish_history(16, "cluster.launcher=local", "learner.resources={}")


def test_a_killed_launcher_leaves_nothing_on_ray(project, ray):
    types = "cluster.node_types={cpu: {cpus: 2}, gpu: {cpus: 1, gpus: 1}}"
    needs = ["rollout.gpus=1", "generation.gpus=0", "learner.gpus=0"]
    launcher = project.start_quickstart(
        ENDLESS, *RAY, f"cluster.ray_python={sys.executable}", types, *needs
    )
    project.train_on()
    wait_until(lambda: ray.available() == ray.idle | {"CPU": 5, "GPU": 0})
    launcher.kill()
    wait_until(lambda: ray.available() == ray.idle and not actors_on(ray))


def test_a_python_without_ray_is_named(project, ray):
    python = project.folder / "python"
    python.write_text(f'#!/bin/sh\nexec {sys.executable} -S "$@"\n')
    python.chmod(0o755)
    output = project.run_quickstart(*RAY, f"cluster.ray_python={python}", status=1)
    assert "cannot import ray" in output
