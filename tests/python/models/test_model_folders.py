"""A model's folder means what it means to `transformers`, going in and coming out."""

import json
import shutil

import peft
import pytest
import torch
import transformers
from safetensors.torch import load_file, save_file

import tiny
from hub_server import COMMIT

UNCHANGED = ["model.path=m", "train.lr=0"]


def save(project, model):
    for part in (model, tiny.tokenizer()):
        part.save_pretrained(project.folder / "m")
    return project.folder / "m"


def load(folder):
    return transformers.AutoModelForCausalLM.from_pretrained(folder)


def assert_same_logits(folder, model):
    tokens = torch.arange(40)[None]
    torch.testing.assert_close(load(folder)(tokens).logits, model(tokens).logits, atol=1e-4, rtol=0)


def add_adapter(folder, **options):
    config = peft.LoraConfig(r=4, target_modules=["q_proj", "down_proj"], **options)
    adapted = peft.get_peft_model(load(folder), config)
    with torch.no_grad():
        for name, parameter in adapted.named_parameters():
            parameter.add_(0.1 * torch.randn_like(parameter) * ("lora_B" in name))
    adapted.save_pretrained(folder)
    return adapted


@pytest.mark.parametrize("options", [{}, {"use_rslora": True}])
def test_an_adapter_beside_the_weights_is_merged(project, options):
    adapted = add_adapter(save(project, tiny.model()), **options)
    project.run(*UNCHANGED, "learner.count=2", "train.kl_coef=0.1")
    assert_same_logits(project.trial / "model", adapted)
    assert max(project.column("metrics", "logprob_gap")) < 1e-4
    (project.folder / "m" / "adapter_config.json").unlink()
    assert "is not the model that the trial started from" in project.resume(
        "train.steps=3", status=2
    )


def test_an_adapter_that_cannot_be_merged_is_refused_by_name(project):
    folder = save(project, tiny.model())
    for options, message in [
        ({"use_dora": True}, "use_dora"),
        ({"modules_to_save": ["lm_head"]}, "lm_head"),
    ]:
        add_adapter(folder, **options)
        assert message in project.check("model.path=m", status=2)
        (folder / "adapter_config.json").unlink()
    add_adapter(folder)
    assert "has an adapter beside" in project.check("model.path=m", "model.lora_rank=2", status=2)
    (folder / "config.json").unlink()
    assert "has an adapter and no model" in project.check("model.path=m", status=2)


def test_a_tied_model_may_store_only_its_head(project):
    model = tiny.model(tie_word_embeddings=True)
    file = save(project, model) / "model.safetensors"
    tensors = load_file(file)
    tensors["lm_head.weight"] = tensors.pop("model.embed_tokens.weight")
    save_file(tensors, file, {"format": "pt"})
    project.run(*UNCHANGED)
    assert_same_logits(project.trial / "model", model)


def test_pickled_weights_are_named_with_their_conversion(project):
    folder = save(project, tiny.model())
    (folder / "model.safetensors").rename(folder / "pytorch_model.bin")
    output = project.check("model.path=m", status=2)
    assert "Its weights are in pytorch_model.bin" in output
    assert "save_pretrained" in output


def test_an_offline_cache_needs_only_the_files_that_are_read(project):
    from huggingface_hub import _tree_cache

    repository = project.folder / "hub" / "models--owner--tiny"
    shutil.copytree(project.model, repository / "snapshots" / COMMIT)
    (repository / "refs").mkdir()
    (repository / "refs" / "main").write_text(COMMIT)
    names = [*(file.name for file in project.model.iterdir()), "original/params.json", "merges.txt"]
    entries = {name: _tree_cache.TreeCacheEntry(size=1, blob_id=COMMIT) for name in names}
    _tree_cache.write_tree_cache(str(repository), COMMIT, entries)
    project.environment |= {"HF_HUB_CACHE": str(repository.parent), "HF_HUB_OFFLINE": "1"}
    assert "ready to run" in project.check("model.path=owner/tiny")


def test_an_export_lists_every_end_token_that_was_trained(project):
    save(project, tiny.model(eos_token_id=7))
    project.run("model.path=m")
    model = load(project.trial / "model")
    assert model.generation_config.eos_token_id == model.config.eos_token_id == [tiny.END, 7]


@pytest.mark.parametrize("lora", [[], ["model.lora_rank=2"]])
def test_an_export_declares_the_starting_type_and_stores_the_one_asked_for(project, lora):
    file = save(project, tiny.model().bfloat16()) / "config.json"
    if lora:  # Its type is then that of its weights.
        file.write_text(json.dumps(json.loads(file.read_text()) | {"dtype": None}))
    project.run("model.path=m", *lora)
    assert load(project.trial / "model").dtype == torch.bfloat16
    exact = load_file(project.trial / "model" / "model.safetensors")
    assert {tensor.dtype for tensor in exact.values()} == {torch.float32}
    for name in ("bfloat16", "float16", "float32"):
        project.sluice("export", "e/t", name, f"--dtype={name}")
        dtype = getattr(torch, name)
        expected = {key: tensor.to(dtype) for key, tensor in exact.items()}
        stored = load_file(project.folder / name / "model.safetensors")
        torch.testing.assert_close(stored, expected, atol=0, rtol=0)
        assert load(project.folder / name).dtype == dtype
    assert "expected one of" in project.sluice("export", "e/t", "x", "--dtype=int8", status=2)
    assert not (project.folder / "x").exists()


def test_a_value_that_float16_cannot_hold_is_refused(project):
    model = tiny.model()
    model.model.embed_tokens.weight.data[-1, -1] = 1e6
    save(project, model)
    project.run(*UNCHANGED)
    assert "cannot hold" in project.sluice("export", "e/t", "x", "--dtype=float16", status=2)
    assert not (project.folder / "x").exists()


def test_a_change_to_the_last_weight_is_noticed_wherever_the_model_is_read(project):
    model = tiny.model()
    save(project, model)
    project.run("model.path=m", "model.lora_rank=2", "task.eval_data=data.jsonl")
    model.lm_head.weight.data[-1, -1] += 1
    save(project, model)
    for command in (
        ["eval", "e/t", "--step=0"],
        ["eval", "e/t"],
        ["resume", "e/t", "train.steps=3"],
    ):
        assert "is not the model that the trial started from" in project.sluice(*command, status=2)
    assert "has changed" in project.sluice("export", "e/t", "x", status=1)
