# Checks of other hardware and other torch versions. docs/gpu.md describes them.
.PHONY: gpu-check old-torch

# No stamp, since it must run where nothing can be installed.
gpu-check:
	PYTHONPATH=bot:$$PYTHONPATH $(PYTHON) -m benchmarks.gpu_check $(ARGS)

OLD_TORCH := 2.6.0 2.11.0

.tools/torch-%/stamp:
	$(PYTHON) -m venv $(@D)
	$(@D)/bin/pip install --quiet torch==$* torchvision timm
	touch $@

old-torch: .venv/dev.stamp $(OLD_TORCH:%=.tools/torch-%/stamp)
	$(BIN)/pytest -rfEs tests/worker/old_torch.py
