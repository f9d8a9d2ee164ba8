import json
import shutil

import pytest

import tiny
from harness import QUICKSTART, Project


def pytest_collection_modifyitems(items):
    """Long files run first and short ones last, so that no core is idle for long at the end."""
    places = {"trials": -1, "commands": 1}
    items.sort(key=lambda item: places.get(item.path.parent.name, 0))


@pytest.fixture(scope="session")
def tiny_model(tmp_path_factory):
    folder = tmp_path_factory.mktemp("model")
    tiny.model().save_pretrained(folder)
    tiny.tokenizer().save_pretrained(folder)
    return folder


@pytest.fixture
def project(tmp_path, tiny_model):
    result = Project(tmp_path, tiny_model)
    yield result
    result.kill_all()


@pytest.fixture
def wide_model(project):
    """The setting for a quickstart model whose weights take many pieces to send."""
    folder = shutil.copytree(QUICKSTART.with_name("quickstart-model"), project.folder / "wide")
    config = json.loads((folder / "config.json").read_text()) | {"intermediate_size": 4096}
    (folder / "config.json").write_text(json.dumps(config))
    return f"model.path={folder}"
