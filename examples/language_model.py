"""A transformers language model: keyword inputs, and an output class that holds its own loss."""

import torch
from transformers import AutoModelForCausalLM


def distilgpt2():
    model = AutoModelForCausalLM.from_pretrained("distilbert/distilgpt2", attn_pdrop=0.0)
    tokens = torch.randint(model.config.vocab_size, (2, 32))
    return model, {"input_ids": tokens, "labels": tokens.clone(), "use_cache": False}
