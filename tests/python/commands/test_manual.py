"""The manual's examples."""

import ast
import json
import re
import runpy

import jsonschema
import yaml

from harness import ROOT
from manual import MODEL, blocks_of, commands_in, write_verl_file

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


def test_the_move_from_trl_and_verl_runs_as_it_is_written(project):
    """A block that starts with a file's name is saved. A tiny model stands in the hub's place."""
    (project.folder / MODEL).parent.mkdir(parents=True)
    (project.folder / MODEL).symlink_to(project.model)
    write_verl_file(project.folder / "train.parquet")
    write_verl_file(project.folder / "test.parquet")
    for language, block in blocks_of(ROOT / "docs" / "migrating.md"):
        if file := re.match(r"# (\w+\.(?:py|yaml))\n", block):
            (project.folder / file[1]).write_text(block)
        for command in commands_in(block) if language == "sh" else []:
            project.sluice(*command)
    trials = json.loads(project.sluice("list", "--json"))
    assert len(trials) >= 2
    assert {trial["state"] for trial in trials} == {"finished"}


def test_every_example_has_only_commands_flags_and_keys_that_exist(project):
    validator = jsonschema.Draft7Validator(json.loads(project.sluice("schema")))
    keys = {
        *re.findall(r"^\| `(\S+)`", project.sluice("keys"), re.MULTILINE),
        "rollout",
        "generation",
    }
    for language, block in (block for page in PAGES for block in blocks_of(page)):
        if language == "yaml" and "scrape_configs" not in block:
            validator.validate(yaml.safe_load(block))
        if language == "python":
            ast.parse(block)
        for command, *words in commands_in(block):
            usage = project.sluice(command, "--help")
            assert f"Usage: sluice {command}" in usage
            assert all(word in usage for word in words if word.startswith("-")), words
            assert {word.partition("=")[0] for word in words if "=" in word} <= keys


def test_every_link_leads_somewhere():
    def anchors(page):
        headings = re.findall(r"^#+ (.*)", page.read_text(), re.MULTILINE)
        return {"", *(re.sub(r"[^\w -]", "", text.lower()).replace(" ", "-") for text in headings)}

    for page in PAGES:
        prose = re.sub(r"```.*?```", "", page.read_text(), flags=re.DOTALL)
        for file, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", prose):
            target = page.parent / file if file else page
            assert target.exists() and (not anchor or anchor in anchors(target)), (
                page,
                file,
                anchor,
            )


def test_the_packages_to_install_are_those_of_the_build():
    [listed] = re.findall(
        r"apt-get install (.*?)\n```", (ROOT / "docs/install.md").read_text(), re.S
    )
    needed = set((ROOT / "requirements" / "system.txt").read_text().split()) - {
        "catch2",
        "ccache",
        "libboost-context-dev",
    }
    assert set(listed.replace("\\", "").split()) == needed


def test_the_gsm8k_recipe_is_the_shipped_one_and_rewards_the_form(project):
    project.sluice("init", "r1", "--example=gsm8k_r1")
    page = (ROOT / "docs" / "gsm8k.md").read_text()
    for file in ("config.yaml", "gsm8k_r1/rewards.py"):
        assert (project.folder / "r1" / file).read_text() in page
    tags = runpy.run_path(project.folder / "r1" / "gsm8k_r1" / "rewards.py")["tags"]
    good = "<think>2 + 2</think>\n<answer>4</answer>"
    texts = [good, "4", "<answer>4</answer>", "<think></think><answer>4</answer>", good + good]
    assert tags(texts, log_extra=lambda *_: None) == [1, 0, 0.25, 0.5, 0]


def test_the_family_that_the_manual_shows_is_the_real_one():
    family = (ROOT / "model" / "spec" / "families" / "mistral.cpp").read_text()
    assert family in (ROOT / "docs" / "adding-a-model.md").read_text()
