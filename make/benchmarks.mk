# Checks that are too slow for `make test`. docs/benchmarks.md describes them.
.PHONY: watch seeded-weights detection soundness diagnosis agreement speed suites replay-corpus

need = $(or $($(1)),$(error Set $(1) to $(2)))
harness = $(call need,HARNESS,the path of a copy of PyTorch's benchmarks/dynamo)

.venv/harness.stamp: .venv/runner.stamp
	$(BIN)/pip install --quiet pandas psutil scipy
	touch $@

seeded-weights: .venv/runner.stamp
	$(BIN)/python -m benchmarks.seeded_weights $(MODELS) $(ARGS)

detection soundness diagnosis watch: .venv/runner.stamp
	$(BIN)/python -m benchmarks.$@ $(ARGS)

agreement speed: .venv/harness.stamp
	$(BIN)/python -m benchmarks.$@ $(harness) $(ARGS)

suites: .venv/dev.stamp .venv/harness.stamp
	$(BIN)/python -m benchmarks.suites $(ARGS)

# The benchmarks keep their runs in build/, so remove that first to measure them again.
replay-corpus: .venv/dev.stamp
	$(BIN)/python -m benchmarks.detection
	$(BIN)/python -m benchmarks.soundness --group awkward
	$(BIN)/pytest --basetemp build/faults $(foreach each,findings links owners paths protocol ranks shipped,tests/worker/test_$(each).py)
	$(BIN)/python -m tests.judge.replay.corpus build/detection build/soundness \
		$(foreach each,findings links owners sound paths protocol ranks shipped,build/faults/$(each)0)
	UPDATE_GOLDEN=1 $(BIN)/pytest tests/judge/replay
