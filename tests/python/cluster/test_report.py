"""`sluice report`, as a browser sees it."""

import json
import uuid
from html.parser import HTMLParser

from harness import ENDLESS, wait_until
from network import Namespace, output_of

NASTY = """
</pre></td></table><script>document.title = "ran"</script>
<img src=x onerror="document.title = 'ran'">
&amp; {0} <!-- é"""


class Page(HTMLParser):
    """The document that Chromium has made of a file, once any script has run."""

    def __init__(self, file):
        super().__init__()
        self.elements, self.open = [], None
        profile = file.with_suffix(".profile")
        flags = ["--headless", "--no-sandbox", "--disable-gpu", f"--user-data-dir={profile}"]
        with Namespace(f"sluice-{uuid.uuid4().hex[:8]}") as alone:
            self.feed(output_of(*alone.prefix, "chromium", *flags, "--dump-dom", file.as_uri()))

    def handle_starttag(self, tag, attributes):
        self.elements.append(dict(attributes) | {"tag": tag, "text": ""})
        self.open = self.elements[-1]

    def handle_endtag(self, _):
        self.open = None

    def handle_data(self, data):
        if self.open:
            self.open["text"] += data

    def all(self, tag, key="text"):
        return [element[key] for element in self.elements if element["tag"] == tag]


def test_the_page_has_every_part_and_model_output_stays_text(project):
    launcher = project.start(ENDLESS, "task.eval_data=data.jsonl", f"task.system_prompt={NASTY}")
    project.train_on(10)
    project.actor("generation-0").kill()
    wait_until(lambda: "Replacing" in project.log("supervisor"))
    project.train_on()
    project.stop(launcher)
    project.run_quickstart("train.steps=500", "train.groups_per_step=1", "trial=other")
    texts = dict.fromkeys(["completion", "prompt_text", "answer", "error", "finish_reason"], NASTY)
    texts |= {"extra": {NASTY: NASTY}, "rewards": {NASTY: 1, "other": None}}
    rows = [row | texts for row in project.rows("samples")]
    stuck = {f"{kind}/{name}": 0 for kind in ("rewards", "reward_stds") for name in ("<img>", "b")}
    metrics = [row | stuck | {"truncated": 0} for row in project.rows("metrics")]
    (project.trial / "metrics.jsonl").write_text("".join(json.dumps(row) + "\n" for row in metrics))
    call = {"function": {"name": NASTY, "arguments": {}}}
    start = [{"role": "user", "content": "asked" + NASTY}]
    ends = [{"reasoning_content": "thought" + NASTY, "tool_calls": [call]}, {"content": "forked"}]
    rows[0]["conversations"] = [[*start, {"role": "assistant", **end}] for end in ends]
    torn = '{"step": 9, "comple'
    (project.trial / "samples.jsonl").write_text(
        "".join(json.dumps(row) + "\n" for row in rows) + torn
    )

    project.sluice("report", "e")
    page = Page(project.folder / "report.html")
    assert page.all("title")[0] == "Sluice: 2 trials"
    assert not page.all("script") + page.all("img") + page.all("link")
    assert page.all("pre").count(NASTY) >= 5
    whole = ["asked" + NASTY, "thought" + NASTY, NASTY + "({})", "forked"]
    assert [text for text in page.all("pre") if text in whole] == whole
    assert "Branch 2, after message 1 of the branch above" in page.all("p")
    titles = {"Reward", "Evaluation reward", "Loss", "Completion length, in tokens", "Staleness"}
    titles |= {"Entropy", "Share of samples cut off", "Groups whose rewards were all equal"}
    titles |= {"Log-prob gap between sampler and learner", "rewards/<img>", "rewards/b"}
    assert titles <= set(page.all("figcaption"))
    headings = ["Diagnosis", "Where the time went", "Settings", "Restarts", "Sample completions"]
    assert page.all("h2") == headings
    assert any(text.startswith("The reward '<img>' is stuck at 0") for text in page.all("p"))
    assert {"advantage", "extra/" + NASTY, "rewards/" + NASTY} <= set(page.all("dt"))
    assert NASTY in page.all("dd") and "e/t, held out at step 0" in page.all("summary")
    settings = {text for text in page.all("td") if text.startswith(("task.", "sampling."))}
    assert {"task.system_prompt", "sampling.group_size"} <= settings
    assert not {"task.shuffle", "sampling.top_p"} & settings
    assert any(text.startswith("Replacing generation-0") for text in page.all("pre"))
    long, short = (points.split() for points in page.all("polyline", "points")[:2])
    assert (len(long), len(short)) == (250, len(project.rows("metrics")))


def test_a_key_among_the_settings_stays_out_of_the_page(project):
    project.run("task.reward={function: 'rewards.py:reward', kwargs: {api_key: hush, limit: seen}}")
    project.sluice("report", "e")
    page = (project.folder / "report.html").read_text()
    assert "seen" in page and "hush" not in page


def test_trials_are_named_as_people_name_them(project):
    project.run_quickstart("train.steps=1")
    pages = set()
    for names in (
        ["e"],
        ["e/"],
        ["e/t"],
        ["runs"],
        ["runs/e"],
        ["runs/e/t/"],
        ["e", project.trial],
    ):
        project.sluice("report", *names, "-o", "page.html")
        pages.add((project.folder / "page.html").read_text())
    [page] = pages
    assert "nan" not in page.replace("dominant", "")
    assert "Did you mean 'e/t'?" in project.sluice("report", "e/tt", status=2)
    assert "there is no experiment 'nothing'" in project.sluice("report", "nothing", status=2)
    assert "No such file" in project.sluice("report", "e", "-o", "no/page.html", status=2)
