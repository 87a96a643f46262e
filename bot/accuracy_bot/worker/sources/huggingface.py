"""Builds a transformers model, from a class name or a Hub id, with the inputs of the harness."""

from __future__ import annotations

import inspect
import re
from collections.abc import Iterator
from functools import partial
from typing import Any

import torch
import transformers

from ...wire.events import Problem
from ...wire.jobs import Recipe
from ...wire.sources import HUGGING_FACE, bare_name
from .. import seeded_weights
from ..event_log import FactoryMistake, WeightsUnavailable, describe, is_failed_download
from ..example import Example
from . import turn_dropout_off

# The harness's own names, for seeded weights in a config from the Hub.
_ALIASES = {
    "AllenaiLongformerBase": ("allenai/longformer-base-4096", "LongformerForMaskedLM"),
    "DistillGPT2": ("distilbert/distilgpt2", "GPT2LMHeadModel"),
    "GoogleFnet": ("google/fnet-base", "FNetForMaskedLM"),
    "T5Small": ("google-t5/t5-small", "T5ForConditionalGeneration"),
    "YituTechConvBert": ("YituTech/conv-bert-base", "ConvBertForMaskedLM"),
}
# By how the model's name starts, or else its class's.
_LENGTHS = {
    "OPT": 2048,
    "GPT2|Bart|MBart|PLBart|T5|Longformer": 1024,
    "Llama|Gemma|Qwen|Mistral|GptOss": 1000,
    "Albert|Bert|Deberta|Electra|Layout|MegatronBert|Roberta|XLNet|DistillGPT2|FNet|ConvBert": 512,
    "TrOCR": 256,
}
DEFAULT_LENGTH = 128
CHOICES = 3
_INPUT_KINDS = ("input_ids", "input_features")
_LANGUAGE_HEADS = ("MaskedLM", "CausalLM", "HeadModel", "ConditionalGeneration", "MTModel")
# Anything else is a Hub id.
_CLASS_NAME = re.compile(r"([A-Z][A-Za-z0-9]*)?")


def problems(name: str, pretrained: bool) -> Iterator[Problem]:
    bare = bare_name(name)
    if bare in _ALIASES or not _CLASS_NAME.fullmatch(bare):
        return
    kind: Any = getattr(transformers, bare, None)
    if transformers.PreTrainedModel not in getattr(kind, "__mro__", ()):
        classes = (each for each in dir(transformers) if re.search("For[A-Z]|Model$", each))
        known = tuple(HUGGING_FACE.prefix + each for each in (*_ALIASES, *classes))
        yield Problem(f"{name!r} names no model class of transformers.", name, known)
    elif kind.main_input_name not in _INPUT_KINDS:
        yield Problem(_no_inputs(name, kind), name)


def build(recipe: Recipe) -> Example:
    name = bare_name(recipe.model)
    is_pretrained = recipe.pretrained and not _CLASS_NAME.fullmatch(name)
    try:
        model = construct(name, is_pretrained)
    except Exception as error:
        if not is_failed_download(error):
            raise
        raise WeightsUnavailable(
            f"{name} did not download. Check the name and the network, and set HF_TOKEN if the "
            f"model is gated.\n{describe(error)}"
        ) from error
    if not is_pretrained:
        seeded_weights.redraw(model, recipe.seed, keep_scales=True)
    turn_dropout_off(model)
    inputs, other_inputs = inputs_for(model, name, recipe.batch_size, recipe.seed), None
    if name.startswith("Roberta"):
        # The harness gives it only padding, on which any attention is as good as another.
        # One padding token stays, since the default config has a position too few.
        ids, inputs["input_ids"] = inputs["input_ids"], torch.zeros_like(inputs["input_ids"])
        ids[..., -1] = 0
        other_inputs = (((), inputs | {"input_ids": ids}),)
    return Example(
        model,
        (((), inputs),),
        trains_in_eval_mode=name == "M2M100ForConditionalGeneration",
        other_inputs=other_inputs,
    )


def construct(name: str, is_pretrained: bool) -> Any:
    repository, class_name = _ALIASES.get(name, (None, name))
    if not _CLASS_NAME.fullmatch(name):
        repository, class_name = name, ""
    if repository:
        config = transformers.AutoConfig.from_pretrained(repository, trust_remote_code=False)
        class_name = class_name or next(iter(config.architectures or ()), "")
        kind = getattr(transformers, class_name, None) or transformers.MODEL_MAPPING[type(config)]
    else:
        kind = getattr(transformers, class_name)
        config = kind.config_class()
    if kind.main_input_name not in _INPUT_KINDS:
        raise FactoryMistake(_no_inputs(HUGGING_FACE.prefix + name, kind))
    for part in (config, config.get_text_config()):
        for key, value in list(vars(part).items()):
            if "drop" in key and isinstance(value, float):
                setattr(part, key, 0.0)
        part.use_cache = False
    lacks_padding = getattr(config, "pad_token_id", None) is None
    if name.startswith("Roberta") or (lacks_padding and "SequenceClass" in class_name):
        config.pad_token_id = 0
    return kind.from_pretrained(repository, config=config) if is_pretrained else kind(config)


def inputs_for(model: Any, name: str, batch: int, seed: int) -> dict[str, torch.Tensor]:
    """Random token ids and labels, with no mask. With labels, the model gives its own loss."""
    kind, config = type(model).__name__, model.config.get_text_config()
    generator = torch.Generator().manual_seed(seed)
    draw = partial(torch.randint, generator=generator)
    length = _length(config, name, kind)
    choices = (CHOICES,) if kind.endswith("MultipleChoice") else ()
    ids = draw(config.vocab_size, (batch, *choices, length))
    if "Bart" in kind:
        ids[..., -1] = config.eos_token_id
    inputs = {"input_ids": ids}
    if model.main_input_name == "input_features":
        # Whisper's 30 seconds of sound.
        frames = (batch, config.num_mel_bins, 2 * config.max_source_positions)
        inputs = {"input_features": torch.randn(frames, generator=generator)}
    if "decoder_input_ids" in inspect.signature(model.forward).parameters:
        inputs["decoder_input_ids"] = ids
    if "QuestionAnswering" in kind:
        inputs |= {f"{end}_positions": draw(length, (batch,)) for end in ("start", "end")}
    elif kind.endswith(_LANGUAGE_HEADS):
        inputs["labels"] = draw(config.vocab_size, (batch, length))
    elif kind.endswith("TokenClassification"):
        inputs["labels"] = draw(config.num_labels, (batch, length))
    elif kind.endswith("SequenceClassification") and config.num_labels == 1:
        inputs["labels"] = torch.randn(batch, generator=generator)
    elif kind.endswith(("SequenceClassification", "MultipleChoice", "NextSentencePrediction")):
        inputs["labels"] = draw(CHOICES if choices else config.num_labels, (batch,))
    return inputs


def _length(config: Any, *names: str) -> int:
    listed = (n for name in names for start, n in _LENGTHS.items() if re.match(start, name))
    length, most = next(listed, DEFAULT_LENGTH), getattr(config, "max_position_embeddings", 0)
    return min(length, most) if most > 0 else length


def _no_inputs(name: str, kind: Any) -> str:
    return (
        f"{name} takes {kind.main_input_name}, and hf: makes up only text and Whisper's sound. "
        "Write a factory for it."
    )
