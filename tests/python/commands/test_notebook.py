"""examples/notebook.ipynb in a real kernel. A tiny model stands in the hub's place."""

import re

import pytest

from harness import ROOT, wait_until
from notebooks import code_cells, kernel_in

CELLS = code_cells(ROOT / "examples" / "notebook.ipynb")
[TRAINING] = [place for place, cell in enumerate(CELLS) if "sluice.train(" in cell]


@pytest.fixture
def kernel(project):
    """It has run the cells before the one that trains."""
    project.trial = project.folder / "runs" / "demo" / "notebook"
    with kernel_in(project) as result:
        for cell in CELLS[:TRAINING]:
            result.run(cell)
        result.run(f"MODEL = {str(project.model)!r}")
        yield result


def test_the_notebook_runs_to_its_end(project, kernel):
    kernel.run("STEPS = 5")
    trained, evaluations, samples, *_ = map(kernel.run, CELLS[TRAINING:])
    assert re.search(r"demo/notebook: 100%.* 5/5 .*reward", trained)
    assert "eval 5  reward" in trained and "The model of step 5 is in" in trained
    assert "completion_length" in evaluations and "{'said':" in samples
    assert "Sluice: demo/notebook" in (project.folder / "report.html").read_text()
    project.check_history(400)
    assert "resume=True" in kernel.run(CELLS[TRAINING], raises="InputError")


def test_an_interrupt_saves_and_a_killed_trial_resumes_without_the_notebook(project, kernel):
    kernel.run("STEPS = 1_000_000")
    training = kernel.start(CELLS[TRAINING])
    project.train_on()
    kernel.manager.interrupt_kernel()
    output = kernel.output_of(training, raises="KeyboardInterrupt")
    [saved] = re.findall(r"The model of step (\d+) is in", output)
    assert project.checkpoints()[-1] == int(saved) == len(project.rows("metrics"))
    assert "sluice.Trial('demo/notebook').resume()" in output

    kernel.start("sluice.Trial('demo/notebook').resume({'checkpoint.every': 1})")
    wait_until(lambda: project.checkpoints()[-1] > int(saved))
    project.kill_all()  # The kernel is among them.

    project.trial = project.trial.rename(project.trial.with_name("moved"))
    steps = f"train.steps={project.checkpoints()[-1] + 2}"
    project.finish(project.spawn("resume", "demo/moved", steps))
    project.check_history(400)
    assert "said" in project.rows("samples")[-1]["extra"]


CACHES = """
import functools
import sluice

@functools.cache
def factorial(n):
    return n * factorial(n - 1) if n else 1

class Judge:
    @functools.cached_property
    def client(self):
        return 10

def reward(completions, answer, **_):
    return [factorial(3) + Judge().client // answer[0] for _ in completions]

def plain(answer):
    return [factorial(each) for each in answer]
"""


def test_caches_are_stored_and_a_new_kernel_stores_the_same_function(project):
    rows = [{"prompt": "a", "answer": 0}, {"prompt": "b", "answer": 1}]
    config = {"train.steps": 1, "train.groups_per_step": 2, "sampling.max_new_tokens": 2}
    train = f"sluice.train('e/t', model={str(project.model)!r}, data={rows}, resume=True,"
    train += f" config={config}, reward="
    with kernel_in(project) as kernel:
        output = kernel.run(f"{CACHES}{train}[reward, plain])")
    assert "ZeroDivisionError" in output and "Judge().client // answer[0]" in output
    assert project.rows("samples")[0]["rewards"] == {"reward": 16, "plain": 1}
    with kernel_in(project) as kernel:
        kernel.run(f"\n\n{CACHES}{train}plain)")
    assert len(list(project.trial.glob("given/plain_*"))) == 1
