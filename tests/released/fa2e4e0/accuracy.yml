version: 1
target: H100
models: [steady, breaks, rounds, known, fixed, crashes, bumped, accepted, drifts, flawed, was_flawed]
profiles:
  infer: {mode: inference, dtype: float32}
overrides:
  - {model: bumped, tolerance: 0.005, reason: Rounding}
  - {model: accepted, accept: fail_accuracy, reason: A known bug}
