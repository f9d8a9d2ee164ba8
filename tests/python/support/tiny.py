"""Tiny random models and a tokenizer, saved by transformers, and GRPO in plain PyTorch."""

import itertools
import re

import torch
import transformers
from tokenizers import Tokenizer, decoders, models, pre_tokenizers, processors

START, END = 0, 1
TEMPLATE = (
    "{{ bos_token }}{% for m in messages %}{{ m.role }}: {{ m.content }}\n{% endfor %}"
    "{% if add_generation_prompt %}assistant:{% if think %} hm{% endif %}{% endif %}"
)


def tokenizer(*, adds_start=True, template=TEMPLATE):
    """Bytes, and the one merge "ab". The end token also pads."""
    tokens = ["<s>", "</s>", *sorted(pre_tokenizers.ByteLevel.alphabet()), "ab"]
    core = Tokenizer(models.BPE({token: i for i, token in enumerate(tokens)}, [("a", "b")]))
    core.pre_tokenizer = pre_tokenizers.ByteLevel(add_prefix_space=False)
    core.decoder = decoders.ByteLevel()
    if adds_start:
        core.post_processor = processors.TemplateProcessing("<s> $A", None, [("<s>", START)])
    return transformers.PreTrainedTokenizerFast(
        tokenizer_object=core,
        bos_token="<s>",
        eos_token="</s>",
        pad_token="</s>",
        chat_template=template,
    )


def config(model_type="llama", **fields):
    shape = {
        "vocab_size": 259,
        "hidden_size": 48,
        "intermediate_size": 80,
        "num_hidden_layers": 2,
        "num_attention_heads": 6,
        "num_key_value_heads": 2,
        "max_position_embeddings": 256,
        "initializer_range": 0.1,
        "bos_token_id": START,
        "eos_token_id": END,
    }
    return transformers.AutoConfig.for_model(model_type, **(shape | fields))


def randomized(result):
    """Norms start at one and biases at zero, which would hide a mix-up."""
    with torch.no_grad():
        for name, parameter in result.named_parameters():
            if name.endswith("A_log"):  # Some heads must remember more than two chunks.
                parameter.copy_(torch.linspace(-6, 1, len(parameter)))
            if parameter.ndim == 1:
                parameter.add_(0.2 * torch.randn_like(parameter))
    return result


def model(model_type="llama", seed=0, **fields):
    torch.manual_seed(seed)
    return randomized(transformers.AutoModelForCausalLM.from_config(config(model_type, **fields)))


def model_that_says(text, *, special=(), template=TEMPLATE):
    """And its tokenizer. Each token leads to the next of `text`, and any other to the first."""
    words = tokenizer(template=template)
    words.add_tokens(list(special), special_tokens=True)
    pieces = [piece for piece in re.split(f"({'|'.join(special) or '$^'})", text) if piece]
    words.add_tokens(pieces)
    ids = [*words.convert_tokens_to_ids(pieces), END]
    result = model(vocab_size=len(words))
    with torch.no_grad():
        for name, parameter in result.named_parameters():
            parameter.fill_("norm" in name)
        result.model.embed_tokens.weight[:, 0] = 1
        for place, (token, following) in enumerate(itertools.pairwise(ids), 1):
            result.model.embed_tokens.weight[token] = torch.eye(48)[place]
            result.lm_head.weight[following, place] = 10
        result.lm_head.weight[ids[0], 0] = 10
    return result, words


def logprobs(policy, prompt, sample, temperature):
    logits = policy(torch.tensor([prompt + sample])).logits[0, len(prompt) - 1 : -1]
    return (logits / temperature).log_softmax(-1)[range(len(sample)), sample]


def grpo_loss(policy, groups, *, temperature=1.0, reference=None, kl_coef=0.0):
    """Computes each sample separately. A group without "logprobs" was sampled by `policy`."""
    losses = []
    for group in groups:
        scored = torch.tensor([reward for reward in group["rewards"] if reward is not None])
        sampler = iter(group.get("logprobs", []))
        for sample, reward in zip(group["samples"], group["rewards"], strict=True):
            current = logprobs(policy, group["prompt"], sample, temperature)
            old = torch.tensor([next(sampler, value) for value in current.tolist()])
            if reward is None:
                continue
            advantage = (reward - scored.mean()) / (scored.std() + 1e-6)
            weight = (current.detach() - old).exp()
            ratio = (current - current.detach()).exp()
            loss = torch.maximum(-advantage * ratio, -advantage * ratio.clamp(0.8, 1.2))
            loss = loss * weight * (weight <= 5)
            if kl_coef:
                drift = current - logprobs(reference, group["prompt"], sample, temperature).detach()
                loss = loss + kl_coef * ((-drift).exp() + drift - 1)
            losses.append(loss)
    return torch.cat(losses).mean()
