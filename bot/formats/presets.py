"""Ready-made suites for `init`."""

from typing import Any, NamedTuple


class Preset(NamedTuple):
    models: list[str]
    profiles: dict[str, dict[str, Any]]


# These are also the names that `run` and `import` give a mode and a dtype, so all three compare.
PYTORCH_PROFILES = {
    "inference-bfloat16": {"mode": "inference", "dtype": "bfloat16"},
    "training-amp_fp16": {"mode": "training", "dtype": "amp_fp16"},
}

PRESETS = {
    "quick": Preset(
        ["resnet18", "lcnet_050", "mobilenetv3_large_100", "deit_tiny_patch16_224.fb_in1k"],
        {"inference-float32": {"mode": "inference", "dtype": "float32"}},
    ),
    "pytorch": Preset(
        [
            "adv_inception_v3",
            "beit_base_patch16_224",
            "convnextv2_nano.fcmae_ft_in22k_in1k",
            "deit_base_distilled_patch16_224",
            "deit_tiny_patch16_224.fb_in1k",
            "dm_nfnet_f0",
            "ghostnet_100",
            "inception_v3",
            "mobilenetv2_100",
            "mobilenetv3_large_100",
            "mobilevit_s",
            "nfnet_l0",
            "repvgg_a2",
            "swin_base_patch4_window7_224",
            "tf_efficientnet_b0",
            "visformer_small",
            "vit_base_patch14_dinov2.lvd142m",
            "vit_base_patch16_siglip_256",
        ],
        PYTORCH_PROFILES,
    ),
}
