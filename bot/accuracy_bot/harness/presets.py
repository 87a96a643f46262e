"""Ready-made suites for `init`."""

from collections.abc import Mapping
from typing import Any, NamedTuple

from accuracy_bot.wire.sources import HUGGING_FACE, TORCHBENCH


class Preset(NamedTuple):
    models: list[str]
    profiles: dict[str, dict[str, Any]]
    # Those of the harness's lists without which some of the models cannot run.
    lists: Mapping[str, list[str]] = {}


# These are also the names that `run` and `import` give a mode and a dtype, so all three compare.
PYTORCH_PROFILES = {
    "inference-bfloat16": {"mode": "inference", "dtype": "bfloat16"},
    "training-amp_fp16": {"mode": "training", "dtype": "amp_fp16"},
}

# The harness's models, without those that it never checks and those that need a token.
_HUGGING_FACE = """
    AlbertForMaskedLM AllenaiLongformerBase BartForCausalLM BertForMaskedLM DistilBertForMaskedLM
    DistillGPT2 ElectraForCausalLM GPT2ForSequenceClassification GoogleFnet LayoutLMForMaskedLM
    M2M100ForConditionalGeneration MBartForCausalLM MT5ForConditionalGeneration
    MegatronBertForCausalLM MobileBertForMaskedLM OPTForCausalLM PLBartForCausalLM
    PegasusForCausalLM RobertaForCausalLM T5ForConditionalGeneration T5Small TrOCRForCausalLM
    XGLMForCausalLM XLNetLMHeadModel YituTechConvBert openai/whisper-tiny Qwen/Qwen3-0.6B
"""
GATED = ["hf:meta-llama/Llama-3.2-1B", "hf:google/gemma-2-2b"]
_TORCHBENCH = """
    BERT_pytorch LearningToPaint Super_SloMo alexnet basic_gnn_edgecnn basic_gnn_gcn basic_gnn_gin
    basic_gnn_sage cm3leon_generate dcgan demucs densenet121 detectron2_fasterrcnn_r_101_c4
    detectron2_fasterrcnn_r_101_dc5 detectron2_fasterrcnn_r_101_fpn detectron2_fasterrcnn_r_50_c4
    detectron2_fasterrcnn_r_50_dc5 detectron2_fasterrcnn_r_50_fpn detectron2_fcos_r_50_fpn
    detectron2_maskrcnn_r_101_c4 detectron2_maskrcnn_r_101_fpn detectron2_maskrcnn_r_50_c4
    detectron2_maskrcnn_r_50_fpn dlrm doctr_det_predictor doctr_reco_predictor drq fastNLP_Bert
    functorch_dp_cifar10 functorch_maml_omniglot lennard_jones llama llava maml_omniglot
    microbench_unbacked_tolist_sum mnasnet1_0 mobilenet_v2 mobilenet_v2_quantized_qat
    mobilenet_v3_large moco moondream nanogpt nvidia_deeprecommender opacus_cifar10 phlippe_densenet
    phlippe_resnet pyhpc_equation_of_state pyhpc_isoneutral_mixing pyhpc_turbulent_kinetic_energy
    pytorch_stargan pytorch_unet resnet152 resnet18 resnet50 resnet50_quantized_qat resnext50_32x4d
    sam sam_fast shufflenet_v2_x1_0 soft_actor_critic speech_transformer squeezenet1_1
    torch_multimodal_clip tts_angular vgg16 vision_maskrcnn yolov3
"""
_CANNOT_TRAIN = ("detectron2_", "pyhpc_", "doctr_", "llama", "sam_fast", "cm3leon", "moondream")
_NEED_A_GPU = ("cm3leon", "nanogpt", "sam", "llava", "moco")
_NEED_AMP = ("doctr_", "Super_SloMo", "tts_angular", "pyhpc_turbulent", "detectron2_fcos")


def _torchbench(starts: tuple[str, ...]) -> list[str]:
    return [name for name in _TORCHBENCH.split() if name.startswith(starts)]


PRESETS = {
    "quick": Preset(
        ["resnet18", "lcnet_050", "mobilenetv3_large_100", "deit_tiny_patch16_224.fb_in1k"],
        {
            "inference-float32": {"mode": "inference", "dtype": "float32"},
            "training-amp_bf16": {"mode": "training", "dtype": "amp_bf16"},
        },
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
    "huggingface": Preset(
        [HUGGING_FACE.prefix + name for name in _HUGGING_FACE.split()],
        PYTORCH_PROFILES,
        {"only_fp32": ["GoogleFnet"]},
    ),
    "torchbench": Preset(
        [TORCHBENCH.prefix + name for name in _TORCHBENCH.split()],
        PYTORCH_PROFILES,
        {
            "skip.test.training": _torchbench(_CANNOT_TRAIN),
            "skip.device.cpu": _torchbench(_NEED_A_GPU),
            "dtype.force_amp_for_fp16_bf16_models": _torchbench(_NEED_AMP),
        },
    ),
}
