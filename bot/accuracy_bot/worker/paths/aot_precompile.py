"""torch.compile ahead of time, as one graph with no guards, saved and loaded again."""

from __future__ import annotations

import tempfile
from typing import Any

from ..hooks import torch_internals
from . import Step, Uncompiled


def compile_step(uncompiled: Uncompiled) -> Step:
    recipe, model = uncompiled.recipe, uncompiled.model
    # One graph has to serve every call.
    is_dynamic = recipe.dynamic is True or len(uncompiled.example.inputs) > 1
    with uncompiled.autocast(), tempfile.TemporaryDirectory() as folder:
        # What gets saved is an entry of the graph cache.
        torch_internals.cache_graphs_in(folder)
        loaded = torch_internals.precompile(
            call_model,
            (model, *uncompiled.first_arguments()),
            folder,
            backend=recipe.backend,
            dynamic=is_dynamic or None,
            options=torch_internals.options_of_mode(recipe.compile_mode),
        )
    return uncompiled.step_around(lambda *args, **kwargs: loaded(model, args, kwargs))


def call_model(model: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    """The `forward` of one of torch's own modules, such as Sequential, cannot be saved."""
    return model(*args, **kwargs)
