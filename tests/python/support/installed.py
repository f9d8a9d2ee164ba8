"""What a user does with an installed Sluice, away from the checkout."""

import json
import re
import subprocess

import tiny
from harness import ROOT
from manual import MODEL, blocks_of, commands_in, write_verl_file

HIDE_CHECKOUT = ["unshare", "--mount", "sh", "-c", 'mount -t tmpfs none "$0" && exec "$@"', ROOT]
AGENT_SIZES = ["train.steps=2", "train.groups_per_step=2", "eval.every=null", "task.eval_data=null"]


def use_installation(project, home):
    """Runs the README's commands and its Python, and the example agent, in the environment `home`.

    The project's model stands in the hub's place.
    """

    def run(program, *arguments):
        command = [*HIDE_CHECKOUT, home / "bin" / program, *arguments]
        options = {"cwd": project.folder, "env": project.environment, "text": True}
        done = subprocess.run(command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, **options)
        assert done.returncode == 0, done.stdout
        return done.stdout

    for folder in (project.folder, project.folder / "demo"):
        (folder / MODEL).parent.mkdir(parents=True)
        (folder / MODEL).symlink_to(project.model)
    write_verl_file(project.folder / "train.parquet")
    for language, block in blocks_of(ROOT / "README.md"):
        if file := re.match(r"# (\w+\.(?:py|yaml))\n", block):
            (project.folder / file[1]).write_text(block)
        elif language == "python":
            assert "100%" in run("python", "-c", block)
        for command in commands_in(block) if "scripts/" not in block else []:
            run("sluice", *command)
    run("sluice", "init", "agent", "--example=calculator")
    for part in (tiny.model(max_position_embeddings=1024), tiny.tokenizer()):
        part.save_pretrained(project.folder / "long")
    model = ["model.path=long", "task.max_prompt_tokens=512"]
    run("sluice", "run", "agent/config.yaml", "trial=t", *model, *AGENT_SIZES)
    trials = json.loads(run("sluice", "list", "--json"))
    assert [trial["name"].split("/")[0] for trial in trials] == [
        "calculator",
        "demo",
        "demo",
        "mine",
    ]
    assert {trial["state"] for trial in trials} == {"finished"}
