"""The wheel and `cmake --install`, used outside the checkout and with it hidden."""

import os
import re
import shutil
import subprocess
import sys
import tarfile

import pytest

from harness import BIN, ROOT
from installed import HIDE_CHECKOUT, use_installation
from network import output_of

BUILD = BIN.parent
SYSTEM_LIBRARIES = {"libc", "libm", "libpthread", "libresolv", "libgcc_s", "libstdc++"}
UV = ROOT / ".deps" / "uv" / "bin" / "uv"


def setting(name):
    [value] = re.findall(
        f"^{name}:\\w+=(.*)$", (BUILD / "CMakeCache.txt").read_text(), re.MULTILINE
    )
    return value


def train_the_starter(project, sluice):
    def run(*arguments):
        return output_of(sluice, *arguments, cwd=project.folder, env=project.environment)

    assert "Ready to train" in run("doctor")
    run("init", "demo")
    run("run", "demo/config.yaml", "experiment=e", "trial=t", f"model.path={project.model}")
    project.check_history(80)
    assert project.column("eval", "step") == [0, 20]


@pytest.fixture
def wheel(tmp_path):
    """With the build folder's compiler and PyTorch, and beside it, so that ccache has it all."""
    names = ["SLUICE_TORCH_DIR", "SLUICE_CUDA", "CMAKE_CXX_COMPILER"]
    names += ["CMAKE_CXX_COMPILER_LAUNCHER", "CMAKE_CUDA_COMPILER_LAUNCHER"]
    settings = [f"-Ccmake.define.{name}={setting(name)}" for name in names]
    command = [
        UV,
        "build",
        "--wheel",
        "--no-config",
        "--no-build-isolation",
        f"--python={sys.executable}",
    ]
    command += [f"--out-dir={tmp_path}", "-Cbuild-dir=build-wheel", *settings, ROOT]
    subprocess.run(command, check=True, env=os.environ | {"CCACHE_BASEDIR": str(ROOT)})
    [file] = tmp_path.glob("*.whl")
    return file


def test_the_wheel_trains_in_a_new_environment(project, wheel):
    home = project.folder / "new environment"
    output_of(sys.executable, "-m", "venv", "--without-pip", home)
    pins = f"--constraint={ROOT / 'requirements' / 'worker.txt'}"
    subprocess.run(
        [UV, "pip", "install", "--no-config", f"--python={home}", pins, wheel, "openai"], check=True
    )
    [program] = home.glob("lib/*/site-packages/sluice/bin/sluice")
    from_system = re.findall(r"(\S+)\.so\S* => /(?:usr/)?lib", output_of("ldd", program))
    assert set(from_system) <= SYSTEM_LIBRARIES
    assert not list(program.parents[1].rglob("*strict*"))
    assert (program.parents[1] / "py.typed").exists()
    use_installation(project, home)
    shutil.rmtree(home)


@pytest.mark.skipif(setting("SLUICE_CUDA") != "ON", reason="a bundle is of a CUDA build")
def test_the_gpu_bundle_runs_a_check_wherever_it_is_unpacked(tmp_path):
    """This Python is in the checkout, so only the build is hidden. `stress bundle` goes further."""
    archive, top = tmp_path / "bundle.tar.gz", tmp_path / "another place"
    output_of(ROOT / "scripts" / "gpu-bundle", archive, "{}.{}".format(*sys.version_info))
    assert archive.stat().st_size <= 40 << 20
    shutil.unpack_archive(archive, top)
    run = [*HIDE_CHECKOUT[:-1], BUILD, sys.executable, top / "run", "--device=strict"]
    output = output_of(*run, "--logs=logs", "LoRA", cwd=tmp_path)
    assert re.search(r"ok +CUDA.*resumes and evaluation +passed", output, re.DOTALL), output
    with tarfile.open(tmp_path / "logs" / "gpu-check-logs.tar.gz") as logs:
        assert any(name.endswith("logs/learner-0.log") for name in logs.getnames())
    libraries = output_of("ldd", top / "bin" / "sluice-engine")
    assert str(ROOT) not in libraries
    assert set(re.findall(r"(\S+)\.so\S* => /(?:usr/)?lib", libraries)) <= SYSTEM_LIBRARIES | {
        "libdl",
        "librt",
        "libutil",
    }


def test_cmake_installs_the_command_and_a_package_for_a_users_environment(project):
    prefix, mine = project.folder / "prefix", project.folder / "mine"
    output_of("cmake", "--install", BUILD, "--prefix", prefix)
    sluice = prefix / "bin" / "sluice"
    train_the_starter(project, sluice)

    shutil.copytree(ROOT / "examples" / "environment", mine)
    output_of(
        *HIDE_CHECKOUT,
        "cmake",
        "-S",
        mine,
        "-B",
        mine / "build",
        f"-DCMAKE_PREFIX_PATH={prefix}",
        cwd=mine,
    )
    output_of(*HIDE_CHECKOUT, "cmake", "--build", mine / "build", cwd=mine)
    shutil.rmtree(project.trial)
    output_of(
        sluice, "run", mine / "config.yaml", "experiment=e", "trial=t", env=project.environment
    )
    rewards = project.column("metrics", "reward")
    assert rewards[0] < -8
    assert rewards[-1] >= -3


def test_a_program_that_is_no_environment_is_named(project):
    project.config.write_text("{experiment: e, task: {program: build/mine}, train: {steps: 1}}")
    assert "Has it been built?" in project.check(status=2)
    output = project.check("task.program=/bin/pwd", status=2)
    assert "task.program: its process did not describe an environment" in output


def test_each_source_includes_the_headers_that_newer_fmt_needs():
    """From fmt 11 on, fmt/core.h lacks fmt::format, and only fmt/ranges.h has fmt::join."""
    listing = ["git", "ls-files", "*.cpp", "*.h"]
    for name in subprocess.check_output(listing, cwd=ROOT, text=True).split():
        text = (ROOT / name).read_text()
        assert "<fmt/core.h>" not in text, name
        assert "fmt::join" not in text or "<fmt/ranges.h>" in text, name
