"""A trial runs the modules that Python would import, as they were at launch."""

import pytest

from sluice_scorer.modules import is_users

LAZY_REWARD = """
def reward(completions, **_):
    import helper
    return [helper.VALUE] * len(completions)
"""
HELPER = "VALUE = 1"
# This is how an editable installation makes a package known, without putting it on the path.
FINDER = """
import importlib.util, pathlib, sys
class Finder:
    def find_spec(name, *_):
        file = pathlib.Path(__file__).parents[1] / "lib" / "helper.py"
        return importlib.util.spec_from_file_location(name, file) if name == "helper" else None
sys.meta_path.append(Finder)
"""
# Each layout has its files and its links. The right helper is always lib/helper.py.
LAYOUTS = {
    "dots_after_a_link": (
        {
            "rewards.py": "from linked.score import reward",
            "lib/tasks/score.py": "import os, sys\n"
            "sys.path.insert(0, os.path.join(os.path.dirname(__file__), '..'))" + LAZY_REWARD,
            "helper.py": "VALUE = 777",
        },
        {"linked": "lib/tasks"},
    ),
    "linked_reward": ({"lib/rewards.py": LAZY_REWARD}, {"rewards.py": "lib/rewards.py"}),
    "editable_package": ({"rewards.py": LAZY_REWARD, "site/sitecustomize.py": FINDER}, {}),
}


def write_files(project, files):
    (project.folder / "rewards.py").unlink()
    project.environment["PYTHONPATH"] = str(project.folder / "site")
    for name, text in files.items():
        (project.folder / name).parent.mkdir(parents=True, exist_ok=True)
        (project.folder / name).write_text(text)


def check_that_an_edit_is_named(project, file, *settings):
    project.run("train.steps=1", *settings)
    file.write_text(file.read_text().replace(HELPER, "VALUE = 22"))
    assert "changed the code" in project.resume("train.steps=2")
    assert project.column("metrics", "reward") == [1, 22]


def test_imported_modules_are_frozen_for_a_run_and_an_edit_is_named_on_a_resume(project):
    """The first call edits the modules and dies, so that every later process imports them anew."""
    (project.folder / "helper.py").write_text("VALUE = 1")
    (project.folder / "named.py").write_text("VALUE = 0")
    (project.folder / "tools").mkdir()
    (project.folder / "tools" / "late.py").write_text("VALUE = 2")
    project.write_reward("""
        import importlib, os, pathlib, helper
        def reward(completions, **_):
            if not os.path.exists("edited"):
                for name in ("helper.py", "named.py", "tools/late.py", "edited"):
                    pathlib.Path(name).write_text("VALUE = -50")
                os._exit(1)
            from tools import late
            named = importlib.import_module("named")
            return [helper.VALUE + late.VALUE + named.VALUE] * len(completions)
    """)
    project.run("task.reward_processes=1")
    assert project.column("metrics", "reward") == [3, 3]
    assert "changed the code of a reward" in project.resume("train.steps=3")
    assert project.column("metrics", "reward") == [3, 3, -150]

    # What Python itself loads as it starts belongs to the machine, and not to the reward.
    (site := project.folder / "site").mkdir()
    (site / "sitecustomize.py").write_text("import local_setup")
    (site / "local_setup.py").touch()
    project.environment["PYTHONPATH"] = str(site)
    assert "changed the code" not in project.resume("train.steps=4")


def test_a_link_in_the_standard_library_is_not_the_users_module(tmp_path, monkeypatch):
    (library := tmp_path / "lib").mkdir()
    (mine := tmp_path / "mine.py").touch()
    (library / "linked.py").symlink_to(mine)
    monkeypatch.setattr("sysconfig.get_path", lambda _: str(library))
    assert is_users(str(mine))
    assert not is_users(str(library / "linked.py"))


@pytest.mark.parametrize("layout", LAYOUTS)
def test_the_helper_is_the_one_that_python_finds(project, layout):
    files, links = LAYOUTS[layout]
    write_files(project, files | {"lib/helper.py": HELPER})
    for name, target in links.items():
        (project.folder / name).symlink_to(target)
    check_that_an_edit_is_named(project, project.folder / "lib" / "helper.py")


def test_the_rewards_own_module_counts_even_if_python_loads_it_at_its_start(project):
    source = HELPER + "\ndef reward(completions, **_): return [VALUE] * len(completions)"
    write_files(project, {"site/mine.py": source, "site/sitecustomize.py": "import mine"})
    check_that_an_edit_is_named(project, project.folder / "site/mine.py", "task.reward=mine:reward")
