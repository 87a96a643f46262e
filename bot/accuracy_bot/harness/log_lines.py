"""The lines that PyTorch's harness prints, in the spellings that it has had."""

import math
import re
from typing import NamedTuple

from accuracy_bot.records.settings import Dtype, Limits, Mode
from accuracy_bot.wire.figures import Figures

_TIME = r"\d\d:\d\d:\d\d(?:[.,]\d{1,9})?(?:Z|[+-]\d\d:?\d\d)?"
# What CI systems and Markdown put before a line. The first two columns are `gh run view --log`'s.
_PREFIX = re.compile(
    rf"(?:(?:[^\t]{{0,300}}\t){{2}}(?=\d{{4}}-))?"
    rf"(?: {{0,8}}(?:\[?(?:\d{{4}}-\d\d-\d\d[T ])?{_TIME}\]?|\[rank\d{{1,5}}\]:|>"
    rf"|##\[[a-z]{{1,9}}\]|[\w-]{{1,60}} {{1,20}}\|(?= )) ?){{0,4}}",
    re.IGNORECASE,
)
_MODEL = r"(?P<model>\w[\w./:+-]{0,199})"
_DEVICES = "cuda|cpu|xpu|mps|xla|hpu|npu|mtia|mlu|musa"
_STARTS = [
    re.compile(pattern, re.IGNORECASE)
    for pattern in (
        # A progress bar may leave its text at the start of the line.
        rf"(?:^|\]) ?(?P<device>{_DEVICES})(?::\d+)?\s+(?P<mode>train|eval)\s+{_MODEL}(?!\S)",
        # Any other device is known by the padding after the name.
        rf"(?:^|\])(?P<device>[a-z]{{2,20}}) +(?P<mode>train|eval) +(?=[\S ]{{35}}){_MODEL}  ",
        # GitHub's log viewer writes its own label over the start of a line.
        rf"^Error: (?P<mode>ain|al) +{_MODEL}(?:  | *$)",
        rf"^Warning: (?P<mode>n| ) {_MODEL}  ",
    )
]
_NUMBER = r"(?:[0-9]{1,320}(?:\.[0-9]{0,30})?(?:e[-+][0-9]{1,3})?|-?nan|inf)"
# Matched with all white space removed, so it does not matter where the line was wrapped.
_RMSE = re.compile(
    rf"\(res-fp64\):(?P<compiled>{_NUMBER}),\(ref-fp64\):(?P<eager>{_NUMBER})"
    r"(?:andshape=torch\.size\(\[(?P<shape>(?:[0-9]{1,12}(?:,[0-9]{1,12}){0,31})?)\]\))?"
    r"(?:\.?res\.dtype:torch\.(?P<dtype>[a-z0-9_]{1,30}),multiplier:"
    rf"(?P<multiplier>{_NUMBER}),tol:(?P<tolerance>{_NUMBER}))?"
    r"(?:,use_larger_multiplier_for_smaller_tensor:(?P<small>0|1|false|true))?"
)
_LAST_FIGURE = re.compile(r"(?:ref-fp64\):\d+\.\d{5}|tol:\d+\.\d{6})$")
_COMMAND = re.compile(r"(timm_models|torchbench|huggingface)\.py(\s.*)")
_TORCH_VARIABLE = re.compile(r"\b(?:TORCHINDUCTOR|TORCHDYNAMO|TRITON)_\w{1,80}(?<!_DIR)=\S*")
_LAUNCHER = re.compile(r"(?<!\S)(?:[A-Z]\w{1,80}(?<!_DIR)=\S*|\S{,200}/python[\d.]*(?=\s))")
CHANGES_ENVIRONMENT = re.compile(
    r"[+$ ]*(export|unset|source|(conda|mamba) activate|(python\S* -m |uv )?pip3? install) \S"
)
# Flags that are read, or that only choose models and where the output goes.
_SAME_RUN = re.compile(
    r"--(?:accuracy|training|inference|b?float\d+|amp|device|only|filter|exclude|output|log"
    r"|total-partitions|partition-id|timeout)|-[dkx]\b"
)
_PLAIN_DTYPES: tuple[Dtype, ...] = ("float32", "bfloat16", "float16")

AMP_DTYPES: dict[str | None, Dtype] = {"cpu": "amp_bf16", "cuda": "amp_fp16"}
NAME = re.compile(_MODEL)
NO_REFERENCE = re.compile(
    rf"fp64 golden ref were not generated(?: for {_MODEL}(?<!\.)(?:(?P<whole>\.)(?!\S)|$))?",
    re.IGNORECASE,
)
PASSING_TENSOR = re.compile(r"\bOK at \S{1,200}:(?: *RMSE| *$)", re.IGNORECASE)
KEY = re.compile(r"Accuracy failed for key name\s*(.{0,300})", re.IGNORECASE)
SIMILARITY = re.compile(rf"Similarity score\s*=\s*(-?{_NUMBER})", re.IGNORECASE)
OTHER_MISMATCH = re.compile(
    r"(?:^|\] ?)((?:IoU )?Accuracy failed(?:[:(]| \().{0,300}|dtype mismatch torch\..{0,80})",
    re.IGNORECASE,
)
# From the scripts that compare a run with the expected CSV.
_VERDICT = rf"{_MODEL}\s+[A-Z_]{{4,30}}:\s+"
CHECKED = re.compile(rf"{_VERDICT}accuracy=(?P<status>\w+), expected=(?P<expected>\w*)")
CHECKED_BREAKS = re.compile(
    rf"{_VERDICT}graph_breaks=(?P<breaks>[0-9]{{1,9}})(?:\.0)?, expected=(?P<expected>[0-9]{{0,9}})"
)
AS_EXPECTED = re.compile(rf"{_MODEL}\s{{2,}}(?P<status>PASS|XFAIL)$")
INTEL_SUMMARY = re.compile(r"Real failed models: *\d+ *\[")
INTEL_FAILURE = re.compile(rf"\[['\"]{_MODEL}['\"], *['\"](?P<status>\w{{1,60}})['\"]\]")
FAILURE_COUNT = re.compile(
    r"\b(\d{1,9}) models have accuracy status regressed|Real failed models: *(\d{1,9})"
)
GRAPHS = re.compile(
    r"Dynamo produced (\d{1,9}) graphs? covering \d+ ops(?: with (\d{1,9}) graph breaks?)?"
)
SPEEDUP = re.compile(r"(?:^|\s)\d{1,6}\.\d{1,6}x(?: SAME| p=\S+)?$")
DEATH = re.compile(
    r"Fatal Python error|RuntimeError: Failed to load model"
    r"|.{0,200}(?:Segmentation fault|core dumped)"
)
EXCEPTION = re.compile(rf"[\w.]{{1,100}}(?:Error|Exception|Failed|Unsupported): |{DEATH.pattern}")


class Start(NamedTuple):
    model: str
    device: str | None
    mode: Mode
    rest: str


class Command(NamedTuple):
    """What the harness's own command line says, where a log shows it."""

    is_accuracy: bool = True
    dtype: Dtype | None = None
    # A bare --amp leaves the dtype to the device.
    amp: bool = False
    suite: str | None = None
    # The other flags, which may make it another kind of run.
    flags: str = ""
    # Its interpreter and variables, which may too, but differ between machines and name no case.
    launcher: str = ""

    def dtype_on(self, device: str | None) -> Dtype | None:
        return self.dtype or (AMP_DTYPES.get(device) if self.amp else None)


def without_prefix(line: str) -> str:
    match = _PREFIX.match(line)
    return line[match.end() :] if match else line


def parse_start(text: str) -> Start | None:
    for pattern in _STARTS:
        if match := pattern.search(text):
            device = match.groupdict().get("device")
            mode: Mode = "training" if match["mode"].lower().endswith("n") else "inference"
            return Start(match["model"], device and device.lower(), mode, text[match.end() :])
    return None


def parse_command(text: str) -> Command | None:
    match = _COMMAND.search(text)
    words = re.split(r"[\s='\"]+", match[2]) if match else []
    if not match or "--accuracy" not in words:
        return Command(is_accuracy=False) if "--performance" in words else None
    flags = re.findall(r"(?<=\s)--?[a-z][\w-]*(?:[ =](?![-|>&]|2>)\S+)?", match[2])
    flags += _TORCH_VARIABLE.findall(text, 0, match.start())
    others = sorted(flag for flag in flags if not _SAME_RUN.match(flag))
    launcher = " ".join(sorted(_LAUNCHER.findall(text[: match.start()][-2000:])))
    return _dtype_in(words)._replace(suite=match[1], flags=" ".join(others), launcher=launcher)


def _dtype_in(words: list[str]) -> Command:
    if "--amp" not in words:
        return Command(dtype=next((each for each in _PLAIN_DTYPES if f"--{each}" in words), None))
    if "--amp-dtype" not in words:
        return Command(amp=True)
    named: dict[str, Dtype] = {"bfloat16": "amp_bf16", "float16": "amp_fp16"}
    return Command(dtype=next((named[word] for word in words if word in named), None))


def unwrap(so_far: str, line: str) -> str:
    """Add a line that may go on with a wrapped RMSE line."""
    more = "".join(line.lower().split())
    would_lengthen_a_number = more[:1].isdigit() and _LAST_FIGURE.search(so_far[-400:])
    return f"{so_far}\n" if would_lengthen_a_number else so_far + more


def parse_rmse(unwrapped: str) -> tuple[Figures, Limits | None]:
    """The figures of an RMSE line. Those of one that is cut short stay unknown."""
    match = _RMSE.search(unwrapped)
    if match is None:
        return Figures(""), None
    multiplier, tolerance = (float(match[name] or "nan") for name in ("multiplier", "tolerance"))
    shape = match["shape"]
    figures = Figures(
        "",
        dtype=match["dtype"],
        shape=None if shape is None else tuple(int(size) for size in shape.split(",") if size),
        compiled_rmse=float(match["compiled"]),
        eager_rmse=float(match["eager"]),
        multiplier=multiplier if math.isfinite(multiplier) else None,
    )
    if not math.isfinite(tolerance):
        return figures, None
    is_small = match["small"] in ("1", "true")
    return figures, Limits(tolerance=tolerance, small_tensor_multiplier=is_small)
