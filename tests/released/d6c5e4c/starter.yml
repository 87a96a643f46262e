version: 1

# What a PR comment starts with to address the bot.
mention: "@bot"

# timm names, or factories written as path/to/file.py:function.
models:
  - resnet18
  - lcnet_050
  - mobilenetv3_large_100
  - deit_tiny_patch16_224.fb_in1k

# Every model runs under every profile.
profiles:
  inference-float32: {mode: inference, dtype: float32}

# Exceptions for single models. Where two set the same key, the later one wins.
overrides:
  # - {model: resnet18, device: cuda, tolerance: 0.002, reason: Why it is safe}
