"""The table of model sources. Each is built by the file of its name in `worker/sources`."""

import re
from collections.abc import Collection
from dataclasses import dataclass

NAME_FORMS = (
    "a timm name, hf:NAME, torchbench:NAME, or a factory as FILE.py:FUNCTION or "
    "PACKAGE.MODULE:FUNCTION"
)


@dataclass(frozen=True)
class Source:
    name: str
    # The first source whose pattern matches a model's name builds it. A group `file` is a file
    # of the user's, and `function` is what to call in it.
    pattern: str
    # A slow import that the server makes once for all jobs.
    preload: str | None = None
    # What to install when the source's file cannot be imported.
    needs: str = "torch"
    # It is code of the user's, and is measured as it was made. The others follow the harness.
    is_users: bool = False
    # What we put before the names that PyTorch's harness uses.
    prefix: str = ""
    # The harness's name for these models, and the batch at which it checks them.
    suite: str = ""
    batch_size: int = 8
    # What the harness's code sets for single models, by a pattern of their names.
    exceptions: tuple[tuple[str, str, bool], ...] = ()

    def defaults_for(self, model: str) -> dict[str, object]:
        name = model.removeprefix(self.prefix)
        own = {key: value for names, key, value in self.exceptions if re.fullmatch(names, name)}
        return {"batch_size": self.batch_size, "nondeterministic_ops": self.is_users, **own}


HUGGING_FACE = Source(
    "huggingface",
    r"hf:.*",
    preload="transformers.modeling_utils",
    needs="it with `pip install transformers`",
    prefix="hf:",
    suite="huggingface",
    batch_size=1,
)
TORCHBENCH = Source(
    "torchbench",
    r"torchbench:.*",
    needs="it with `python install.py` in a clone of pytorch/benchmark, and put the clone on "
    "PYTHONPATH",
    prefix="torchbench:",
    suite="torchbench",
    batch_size=4,
    exceptions=(
        (
            r"alexnet|vgg16|pytorch_unet|Super_SloMo|sam(_fast)?|\w+_quantized_qat"
            r"|detectron2_(faster|mask)rcnn_\w+",
            "nondeterministic_ops",
            True,
        ),
        ("llama|cm3leon_generate", "cudagraphs", False),
    ),
)
TIMM = Source(
    "timm",
    r".*",
    preload="timm.data",
    needs="timm and a torchvision that matches torch",
    suite="timm_models",
)
SOURCES = (
    HUGGING_FACE,
    TORCHBENCH,
    Source("factory", r"(?=.*\.py:)(?P<file>.*):(?P<function>[^:]*)", is_users=True),
    Source("factory", r"(?!hf_hub:)\w[\w.]*:\w+", is_users=True),
    TIMM,
)


def source_of(model: str) -> Source:
    return next(each for each in SOURCES if re.fullmatch(each.pattern, model, re.DOTALL))


def function_of(model: str) -> tuple[str, str] | None:
    """The user's file and function that a model's name refers to, if any."""
    found = re.fullmatch(source_of(model).pattern, model, re.DOTALL)
    return (found["file"], found["function"]) if found and found.groupdict() else None


def bare_name(model: str) -> str:
    """As PyTorch's harness has it."""
    return model.removeprefix(source_of(model).prefix)


def full_name(name: str, known: Collection[str]) -> str:
    """The one model among `known` that a bare name stands for, or else the name as it is."""
    fits = {each.prefix + name for each in SOURCES if each.prefix + name in known}
    return fits.pop() if len(fits) == 1 else name
