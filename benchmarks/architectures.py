"""Small copies of transformers' architectures: sound code that was not written with us in mind.

Each name in `TASKS` is a factory.
"""

from collections.abc import Callable
from functools import partial
from typing import Any

import torch

_BY_TASK = {
    "CausalLM": (
        *("mixtral", "gpt_oss", "jetmoe", "deepseek_v2", "llama4_text", "gemma2", "bloom"),
        *("codegen", "bitnet", "cpmant", "opt", "xglm", "xlnet"),
    ),
    "MaskedLM": ("convbert", "esm", "longformer", "modernbert", "nystromformer"),
    "Seq2SeqLM": ("pegasus_x", "mt5"),
    "ImageClassification": ("beit", "dinov2"),
    "CTC": ("hubert", "sew-d"),
}
TASKS = {kind.replace("-", "_"): (task, kind) for task, kinds in _BY_TASK.items() for kind in kinds}
# Each config takes those of these names that it has.
_SIZES = {
    ("vocab_size",): 256,
    ("intermediate_size", "intermediate_size_mlp", "ffn_dim", "d_ff", "d_inner", "dim_ff"): 128,
    ("encoder_ffn_dim", "decoder_ffn_dim", "max_position_embeddings", "n_positions"): 128,
    ("hidden_size", "n_embd", "d_model", "embedding_size", "word_embed_proj_dim"): 64,
    ("moe_intermediate_size", "image_size"): 32,
    ("head_dim", "d_kv", "kv_lora_rank", "q_lora_rank", "sliding_window"): 16,
    ("qk_rope_head_dim", "qk_nope_head_dim", "v_head_dim"): 16,
    ("num_local_experts", "n_routed_experts", "rotary_dim", "patch_size"): 8,
    ("num_attention_heads", "num_key_value_heads", "num_heads", "n_head", "attention_heads"): 4,
    ("encoder_attention_heads", "decoder_attention_heads"): 4,
    ("num_hidden_layers", "num_layers", "n_layer", "num_experts_per_tok", "eos_token_id"): 2,
    ("encoder_layers", "decoder_layers", "num_decoder_layers", "first_k_dense_replace"): 1,
    ("n_group", "topk_group", "bos_token_id", "decoder_start_token_id"): 1,
    ("pad_token_id",): 0,
    ("use_cache",): False,
    # At the usual 0.02, layers this narrow would add next to nothing to their residual.
    ("initializer_range",): 0.08,
}


def build(task: str, kind: str) -> tuple[Any, dict[str, torch.Tensor]]:
    import transformers

    usual = transformers.AutoConfig.for_model(kind).to_dict()
    small = {name: size for names, size in _SIZES.items() for name in names if name in usual}
    config = transformers.AutoConfig.for_model(kind, **small)
    model = getattr(transformers, f"AutoModelFor{task}").from_config(config)
    tokens = torch.randint(3, 256, (2, 32))
    if task == "ImageClassification":
        return model, {"pixel_values": torch.randn(2, 3, 32, 32), "labels": torch.arange(2)}
    if task == "CTC":
        return model, {"input_values": torch.randn(2, 4000), "labels": tokens[:, :4]}
    mask = (torch.arange(32) < torch.tensor([[32], [24]])).long()
    return model, {"input_ids": tokens, "attention_mask": mask, "labels": tokens}


def __getattr__(name: str) -> Callable[[], Any]:
    if name not in TASKS:
        raise AttributeError(name)
    return partial(build, *TASKS[name])
