"""Reproduces an accuracy failure with torch alone. Run it from the repository's root.

It prints the compiled and the eager error against float64, and exits with 1 while the failure
is there.
"""

from __future__ import annotations

import copy
import os
import runpy
import sys
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

os.environ["CUBLAS_WORKSPACE_CONFIG"] = ":4096:8"
os.environ["TORCHINDUCTOR_FX_GRAPH_CACHE"] = os.environ["TORCHINDUCTOR_AUTOGRAD_CACHE"] = "0"

import torch
import torch._inductor.config
from torch.utils._pytree import tree_map_only

from .seeded import calibrate, redraw

CASE: dict[str, Any] = {}


def load(file: str) -> dict[str, Any]:
    sys.path += [str(Path(file).resolve().parent), str(Path.cwd())]
    return runpy.run_path(file)


def mean_loss(output: Any) -> Any:
    if isinstance(output, Mapping):
        output = output.get("loss", output.get("logits", list(output.values())))
    if isinstance(output, list):
        return sum(map(mean_loss, output)) / len(output)
    return mean_loss(output[0]) if isinstance(output, tuple) else output.sum() / output.numel()


def build() -> tuple[Any, Any, Any]:
    torch.manual_seed(CASE["seed"])
    if ".py:" in CASE["model"]:
        file, _, function = CASE["model"].rpartition(":")
        model, inputs, *loss = load(file)[function]()
        for module in model.modules():
            if "Dropout" in type(module).__name__:
                module.p = 0.0
        inputs = dict(inputs) if isinstance(inputs, Mapping) else inputs
        return model, [inputs] if torch.is_tensor(inputs) else inputs, (*loss, mean_loss)[0]
    import timm

    model = timm.create_model(CASE["model"], pretrained=CASE["weights"] == "pretrained")
    if CASE["weights"] == "seeded":
        redraw(model, CASE["seed"])
        calibrate(model, timm.data.resolve_data_config({}, model=model)["input_size"], CASE["seed"])
    data = timm.data.resolve_data_config({}, model=model, use_test_size=not CASE["training"])
    torch.manual_seed(CASE["seed"])
    image = torch.randint(256, (CASE["batch_size"], *data["input_size"]), device=CASE["device"])
    return model, [(image.float() - image.double().mean()) / image.double().std()], mean_loss


def named(value: Any, name: str) -> Iterator[tuple[str, Any]]:
    if torch.is_tensor(value) or isinstance(value, int | float):
        yield name, torch.as_tensor(value).detach().cpu().double()
    elif isinstance(value, list | tuple):
        for index, item in enumerate(value):
            yield from named(item, f"{name}[{index}]")
    elif isinstance(value, Mapping):
        for key, item in value.items():
            yield from named(item, f"{name}.{key}" if name else key)


def run(model: Any, inputs: Any, loss_of: Any, wide: bool, compiled: bool) -> dict[str, Any]:
    dtypes = [getattr(torch, CASE["cast"]), *([torch.float64] if wide else [])]
    layout = torch.channels_last if CASE["channels_last"] else torch.preserve_format
    amp = None if wide or not CASE["amp"] else getattr(torch, CASE["amp"])
    model = copy.deepcopy(model).to(CASE["device"], dtypes[0], memory_format=layout).to(dtypes[-1])
    model.train(CASE["training"])
    optimizer = None
    if name := CASE["optimizer"]:
        extra = {"capturable": CASE["device"] == "cuda"} if name == "Adam" else {}
        optimizer = getattr(torch.optim, name)(model.parameters(), 0.01, foreach=True, **extra)

    def fresh(tensor: Any) -> Any:
        made = tensor.detach().to(CASE["device"], copy=True)
        made = made.to(dtypes[0]).to(dtypes[-1]) if made.is_floating_point() else made
        made = made.to(memory_format=layout) if made.dim() == 4 else made
        if compiled and CASE["dynamic"] == "batch" and made.dim():
            torch._dynamo.maybe_mark_dynamic(made, 0)
        return made.requires_grad_(tensor.requires_grad)

    def step(given: Any) -> Any:
        with torch.autocast(CASE["device"], amp, enabled=amp is not None):
            result = model(**given) if isinstance(given, dict) else model(*given)
            result = loss_of(result) / CASE["loss_scale"] if CASE["training"] else result
        if CASE["training"]:
            result.backward()
            if optimizer:
                optimizer.step()
        return result

    call, given = step, tree_map_only(torch.Tensor, fresh, inputs)
    with torch.set_grad_enabled(CASE["training"]):
        if compiled and CASE["via"] != "compile":
            arguments = ((), given) if isinstance(given, dict) else (tuple(given), {})
            with torch.autocast(CASE["device"], amp, enabled=amp is not None):
                program = torch.export.export(model, *arguments)
            model = program.module()
        if compiled and CASE["via"] == "aot_inductor":
            package = torch._inductor.aoti_compile_and_package(program)
            model = torch._inductor.aoti_load_package(package)
        elif compiled:
            dynamic = CASE["dynamic"] is True or None
            call = torch.compile(step, backend=CASE["backend"], dynamic=dynamic)
        torch.manual_seed(CASE["seed"])
        for _ in range(2):
            if CASE["training"]:
                model.zero_grad()
                given = tree_map_only(torch.Tensor, fresh, inputs)
            result = call(given)
    found = {"loss" if CASE["training"] else "output": result, "input": given}
    if isinstance(model, torch.nn.Module):
        found |= {f"{key}.grad": each.grad for key, each in model.named_parameters()}
        found |= dict([*model.named_parameters(), *model.named_buffers()])
    gradients = tree_map_only(torch.Tensor, lambda tensor: tensor.grad, given)
    return dict(named(found, "")) | {f"{k}.grad": v for k, v in named(gradients, "input")}


def main() -> int:
    torch.set_num_threads(CASE["threads"])
    torch.use_deterministic_algorithms(True, warn_only=True)
    torch.backends.cudnn.allow_tf32 = False
    if CASE["setup"]:
        load(CASE["setup"])
    for option, value in CASE["options"].items():
        setattr(torch._inductor.config, option, value)
    subject = build()
    compiled = run(*subject, wide=False, compiled=True)
    if (name := CASE["tensor"]) is None:
        print("The compiled model ran.")
        return 0
    eager = run(*subject, wide=False, compiled=False)[name]
    exact = run(*subject, wide=True, compiled=False)[name]
    error, usual = (float((x - exact).square().mean().sqrt()) for x in (compiled[name], eager))
    print(f"{name}: compiled RMSE {error:.4g}, eager RMSE {usual:.4g}")
    if CASE["max_rmse"] is None:
        return int(not torch.allclose(eager, compiled[name], CASE["tolerance"], CASE["tolerance"]))
    return int(not error <= CASE["max_rmse"])


if __name__ == "__main__":
    sys.exit(main())
