"""Asks the tests' probe (tests/tensor/step_costs.h) what single steps of a model cost."""

import json
import os
import subprocess
from typing import Any

from support.measure import scratch
from support.trials import BIN


def step_costs(shape: dict[str, Any], device: str, **request: Any) -> Any:
    with scratch() as folder:
        config = shape | {"tie_word_embeddings": True, "max_position_embeddings": 16384}
        (folder / "config.json").write_text(json.dumps(config))
        text = json.dumps({"model": str(folder), "bfloat16": True, **request})
        environment = os.environ | {"SLUICE_TEST_DEVICE": device}
        return json.loads(
            subprocess.check_output(BIN / "probe", input=text, env=environment, text=True)
        )
