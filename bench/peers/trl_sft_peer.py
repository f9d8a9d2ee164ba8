"""Trains the SFT workload with TRL, and prints each step's seconds as a JSON list: FOLDER DTYPE"""

import json
import sys
from itertools import pairwise

from datasets import load_dataset
from trl import SFTConfig, SFTTrainer
from trl_peer import StepClock

from support.workload import SFT

MICRO_BATCH = 4


def main() -> None:
    folder, dtype = sys.argv[1:]
    clock = StepClock()
    config = SFTConfig(
        output_dir=f"{folder}/trl",
        use_cpu=True,
        bf16=dtype == "bfloat16",
        model_init_kwargs={"dtype": "float32"},
        gradient_checkpointing=False,
        per_device_train_batch_size=MICRO_BATCH,
        gradient_accumulation_steps=SFT.groups_per_step // MICRO_BATCH,
        num_train_epochs=1,
        save_strategy="no",
        logging_strategy="no",
        report_to="none",
        disable_tqdm=True,
    )
    rows = load_dataset("json", data_files=f"{folder}/rows.jsonl", split="train")
    SFTTrainer(f"{folder}/model", config, train_dataset=rows, callbacks=[clock]).train()
    print(json.dumps([end - start for start, end in pairwise(clock.marks)]))


if __name__ == "__main__":
    main()
