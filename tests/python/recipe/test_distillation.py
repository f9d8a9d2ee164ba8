"""Learning from a teacher, through whole trials, against plain PyTorch and against TRL."""

import datasets
import pytest
import torch
import trl

import tiny
from families import QWEN3_5_MOE
from outcomes import RECORDING_REWARD, assert_first_gradient_is, recorded_groups, trained_model

PLAIN = ["teacher.path=teacher", "task.chat=false", "task.shuffle=false"]
DISTILL = [*PLAIN, "train.algorithm=distill"]


def save_teacher(project, model):
    tokenizer = tiny.tokenizer()
    # Qwen's tokenizer class would add a token of its own for either of these.
    tokenizer.unk_token = tokenizer.pad_token = tokenizer.eos_token
    for part in (model, tokenizer):
        part.save_pretrained(project.folder / "teacher")
    project.write_reward(RECORDING_REWARD)
    return model


@pytest.fixture
def teacher(project):
    """It is of another family and size, and its vocabulary is padded."""
    return save_teacher(
        project, tiny.model("qwen3_5_moe_text", 1, **QWEN3_5_MOE, hidden_size=32, vocab_size=264)
    )


def groups_of(project):
    return [
        group | {"prompt": tiny.tokenizer().encode(group["text"])}
        for group in recorded_groups(project)
    ]


def mean_reverse_kl(student, teacher, groups, temperature):
    def logprobs(model, prompt, sample):
        logits = model(torch.tensor([prompt + sample])).logits[0, len(prompt) - 1 : -1, :259]
        return (logits / temperature).log_softmax(-1)

    terms = []
    for group in groups:
        for sample in group["samples"]:
            ours, theirs = (
                logprobs(model, group["prompt"], sample) for model in (student, teacher)
            )
            terms.append((ours.exp() * (ours - theirs.detach())).sum(-1))
    return torch.cat(terms).mean()


@pytest.mark.parametrize(
    ("gpus", "settings"),
    [
        (0, []),
        (0, ["learner.count=2", "learner.shard=true", "learner.micro_batch_tokens=12"]),
        (1, ["learner.offload=true", "learner.recompute=true", "learner.micro_batch_tokens=12"]),
        (2, ["learner.count=2", "learner.shard=true", "learner.offload=true"]),
    ],
    ids=["whole", "sharded", "offloaded", "both"],
)
def test_the_gradient_is_that_of_the_reverse_kl(project, teacher, gpus, settings):
    if gpus:
        project.use_strict_device(gpus)
    project.run(
        *DISTILL, "train.steps=1", "train.max_grad_norm=0", "sampling.temperature=0.8", *settings
    )
    student = tiny.model()
    kl = mean_reverse_kl(student, teacher, groups_of(project), 0.8)
    assert_first_gradient_is(project, student, kl)
    [metrics] = project.rows("metrics")
    assert metrics["teacher_kl"] == pytest.approx(kl.item(), abs=1e-5) and metrics["reward"] > 0


def test_a_student_ends_its_answers_as_the_teacher_does(project):
    save_teacher(project, tiny.model(eos_token_id=[tiny.END, 77]))
    project.run(*DISTILL, "train.steps=1")
    assert 77 in trained_model(project).generation_config.eos_token_id


def test_a_teacher_adds_its_term_to_another_objective(project, teacher):
    project.run(*PLAIN, "teacher.coef=0.5", "train.steps=1", "train.max_grad_norm=0")
    student, groups = tiny.model(), groups_of(project)
    loss = tiny.grpo_loss(student, groups) + 0.5 * mean_reverse_kl(student, teacher, groups, 1)
    assert_first_gradient_is(project, student, loss)


def test_three_updates_are_trls(project):
    teacher = save_teacher(project, tiny.model("qwen3", 1, hidden_size=32))
    project.run(*DISTILL, "train.steps=3", "sampling.group_size=1", "train.adam_epsilon=1e-4")
    sampled = {tuple(group["prompt"]): group["samples"][0] for group in groups_of(project)}

    class Replaying(trl.DistillationTrainer):
        def _generate_single_turn(self, prompt_ids, *_, **__):
            return [sampled[tuple(ids)] for ids in prompt_ids]

    arguments = trl.DistillationConfig(
        output_dir=project.folder / "trl",
        use_cpu=True,
        bf16=False,
        gradient_checkpointing=False,
        report_to="none",
        save_strategy="no",
        per_device_train_batch_size=4,
        max_steps=3,
        learning_rate=0.001,
        lr_scheduler_type="constant",
        adam_epsilon=1e-4,
        shuffle_dataset=False,
        max_completion_length=6,
    )
    student, rows = (
        tiny.model(),
        datasets.Dataset.from_list([{"prompt": f"say {i}"} for i in range(12)]),
    )
    Replaying(
        model=student,
        teacher_model=teacher,
        args=arguments,
        train_dataset=rows,
        processing_class=tiny.tokenizer(),
    ).train()
    torch.testing.assert_close(
        trained_model(project).state_dict(), student.state_dict(), rtol=0, atol=1e-5
    )


def test_no_reward_is_needed_and_a_resume_keeps_the_teacher(project, teacher):
    output = project.run(
        *DISTILL,
        "task.reward=null",
        "train.steps=20",
        "train.lr=0.01",
        "model.lora_rank=4",
        "train.max_staleness=1",
    )
    assert "step 20/20  loss " in output and "warning" not in output
    first, *_, last = project.rows("metrics")
    assert last["teacher_kl"] < 0.8 * first["teacher_kl"] and "reward" not in last
    save_teacher(project, tiny.model(seed=5))
    assert "is not the trial's teacher" in project.resume("train.steps=21", status=2)


def test_mistakes_are_named(project, teacher):
    assert "distill needs teacher.path" in project.check("train.algorithm=distill", status=2)
    assert "teacher.coef needs teacher.path" in project.check("teacher.coef=2", status=2)
    no_reward = ["task.reward=null", "task.eval_data=data.jsonl"]
    assert "required to evaluate" in project.check(*DISTILL, *no_reward, status=2)
    other = tiny.tokenizer()
    other.add_tokens(["more"])
    other.save_pretrained(project.folder / "teacher")
    assert "The token 'more' is missing for the model, and 259" in project.check(*DISTILL, status=2)
