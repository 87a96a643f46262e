"""Small files of our own, in the shapes that users have."""

RMSE = (
    "RMSE (res-fp64): 0.03300, (ref-fp64): 0.01000 and shape=torch.Size([64, 3]). "
    "res.dtype: torch.float32, multiplier: 3.000000, tol: 0.010000, "
    "use_larger_multiplier_for_smaller_tensor: 0"
)
LOG = f"""\
loading model: 0it [00:01, ?it/s]
cuda train alpha
pass
cuda train beta
W0801 10:00:00.000000 7 torch/_inductor/utils.py:14] Not enough SMs
E0801 10:00:01.000000 7 torch/_dynamo/utils.py:30] {RMSE}
E0801 10:00:01.000000 7 torch/_dynamo/utils.py:29] Accuracy failed for key name stem.weight.grad
fail_accuracy
"""
OUTPUT = """\
dev,name,batch_size,accuracy,calls_captured,graph_breaks,compilation_latency
cuda,alpha,8,pass,120,6,10.500000
cuda,beta,8,fail_accuracy,90,7,11.250000
"""
PYTORCH = "name,accuracy,graph_breaks\n\n\n\nalpha,pass,6\n\n\n\nbeta,fail_accuracy,7\n"
INTEL = """\
name,float32,bfloat16,amp_fp16
beta,pass,fail_accuracy,pass
# https://example.com/issues/1
alpha,pass,pass,pass_due_to_skip
"""
HARNESS_YAML = """\
skip:
  all:
    - ~
  device:
    cpu: [gamma]
    cpu_aarch64: [beta]
batch_size:
  divisors: {alpha: 2}
tolerance:
  highest_training: [alpha]
  even_higher: &wide [alpha, beta, stranger]
  higher_training: [*wide]
  higher_amp: [gamma]
  higher_fp16_xpu: [gamma]
  freezing: [beta]
  cosine: []
scaled_compute_loss: [beta]
require_larger_multiplier_for_smaller_tensor: [gamma]
emulate_precision_casts: [alpha]
dtype:
  force_amp_for_fp16_bf16_models: [beta]
accuracy:
  skip:
    eager_not_deterministic: [gamma]
"""

# Ways to save any text file.
SAVED = {
    "crlf": lambda text: text.replace("\n", "\r\n"),
    "cr": lambda text: text.replace("\n", "\r"),
    "bom": lambda text: "\ufeff" + text,
    "utf-16": lambda text: text.encode("utf-16"),
    "utf-16-be": lambda text: ("\ufeff" + text).encode("utf-16-be"),
    "no last newline": lambda text: text.rstrip(),
    "empty lines": lambda text: "\n" + text.replace("\n", "\n\n"),
    "trailing spaces": lambda text: text.replace("\n", "  \n"),
}


def _each_row(change):
    return lambda text: "".join(f"{change(row) if row else ''}\n" for row in text.splitlines())


SAVED_SHEETS = SAVED | {
    "semicolons": lambda text: text.replace(",", ";"),
    "excel's hint": lambda text: "sep=;\n" + text.replace(",", ";"),
    "tabs": lambda text: text.replace(",", "\t"),
    "spaces": lambda text: text.replace(",", " , "),
    "quotes": _each_row(lambda row: '"' + row.replace(",", '","') + '"'),
    "title": lambda text: "Nightly accuracy, August\n\n" + text,
    "empty rows": lambda text: text.replace("\n", "\n,,\n"),
    "empty first column": _each_row(lambda row: f",{row}"),
    "notes": _each_row(lambda row: row if "#" in row else f'{row},"two,\n""lines"""'),
    "capitals": lambda text: text.replace("name", "Name").replace("pass", "PASS"),
    "fenced": lambda text: f"```csv\n{text}```\n",
    "colour": lambda text: text.replace("alpha", "\x1b[32malpha\x1b[0m\0"),
    "numbers": lambda text: text.replace(",6", ",6.0").replace(",7", ",7E+00"),
    "markdown": _each_row(lambda row: f"| {row.replace(',', ' | ')} |"),
}


def facts(results):
    """Everything but the ids."""
    return [attempt.model_dump(exclude={"id", "series"}) for attempt in results.attempts]


def statuses(results):
    return [(attempt.case.model, attempt.status) for attempt in results.attempts]
