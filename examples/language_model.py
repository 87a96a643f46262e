"""A transformers language model, called as in training and as in serving."""

import torch
from transformers import AutoModelForCausalLM, DynamicCache


def load():
    return AutoModelForCausalLM.from_pretrained("distilbert/distilgpt2", attn_pdrop=0.0)


def distilgpt2():
    """Keyword inputs, and an output class that holds its own loss."""
    model = load()
    tokens = torch.randint(model.config.vocab_size, (2, 32))
    return model, {"input_ids": tokens, "labels": tokens.clone(), "use_cache": False}


def distilgpt2_serving():
    """Prompts of three lengths, and then three tokens decoded from the last one's cache."""
    model = load()

    def call(length, cache):
        tokens = torch.randint(model.config.vocab_size, (2, length))
        return {"input_ids": tokens, "past_key_values": cache, "logits_to_keep": 1}

    caches = [DynamicCache(config=model.config) for _ in range(3)]
    prefill = [call(length, cache) for length, cache in zip((8, 16, 27), caches, strict=True)]
    return {"model": model, "calls": prefill + [call(1, caches[-1]) for _ in range(3)]}
