"""The table of compile paths. Each is carried out by the file of its name in `worker/paths`."""

from dataclasses import dataclass
from typing import Literal

Via = Literal["compile", "export", "aot_inductor", "jit_trace", "aot_precompile"]


@dataclass(frozen=True)
class CompilePath:
    trains: bool = False
    # It ends in torch.compile, so Dynamo can say what was captured.
    uses_dynamo: bool = True
    # The model's own modules are still called, so hooks on them fire.
    keeps_modules: bool = False
    # An output that is a view in eager must be one here too. An exported program may copy it.
    keeps_aliases: bool = False
    # It keeps what the model reads from a tensor as a constant, where others would refuse.
    bakes_values: bool = False
    # Its graphs can be run again from inside, after the compile.
    has_links: bool = False
    # It saves an entry of torch's caches, which `determinism` turns off.
    needs_caches: bool = False


PATHS: dict[Via, CompilePath] = {
    "compile": CompilePath(trains=True, keeps_modules=True, keeps_aliases=True, has_links=True),
    "export": CompilePath(has_links=True),
    "aot_inductor": CompilePath(uses_dynamo=False),
    "jit_trace": CompilePath(uses_dynamo=False, bakes_values=True),
    "aot_precompile": CompilePath(needs_caches=True),
}
DEFAULT_VIA: Via = "compile"
