"""The fixed list of planted faults and harmless changes. Misses stay in it."""

RESNET, VIT, CONVNEXT, EFFICIENTNET = MODELS = (
    "test_resnet",
    "test_vit",
    "test_convnext",
    "test_efficientnet",
)
INFER, TRAIN = "inference", "training"
F32, BF16, F16, AMP, AMP16 = "float32", "bfloat16", "float16", "amp_bf16", "amp_fp16"

# Model, mode, dtype, and the call to benchmarks/faults.py.
FAULTS = [
    (RESNET, INFER, F32, "relu_bug('accuracy')"),
    (RESNET, INFER, F32, "in_lowering('relu', 1e-3)"),
    (RESNET, INFER, F32, "in_lowering('mean', 1e-5)"),
    (RESNET, INFER, F32, "in_pass('convolution', 'bfloat16')"),
    (RESNET, INFER, F32, "in_pass('convolution', 'zero_element')"),
    (VIT, INFER, F32, "in_lowering('erf', 1e-2)"),
    (VIT, INFER, F32, "in_decomposition('gelu', 1e-4)"),
    (VIT, INFER, F32, "in_decomposition('native_layer_norm', 1e-5)"),
    (VIT, INFER, F32, "in_pass('addmm', 'float16')"),
    (VIT, INFER, F32, "in_code('0[.]7071067811865476', '0.707')"),
    (CONVNEXT, INFER, F32, "in_lowering('rsqrt', 1e-4)"),
    (CONVNEXT, INFER, F32, "in_pass('convolution', 'shift')"),
    (CONVNEXT, INFER, F32, "in_pass('addmm', 'scale', 1e-3)"),
    (CONVNEXT, INFER, F32, "in_code('1e-05', '1e-03')"),
    (EFFICIENTNET, INFER, F32, "in_lowering('sigmoid', 1e-3)"),
    (EFFICIENTNET, INFER, F32, "in_pass('convolution', 'scale', 1e-4)"),
    (EFFICIENTNET, INFER, F32, "in_pass('convolution', 'zero_channel')"),
    (EFFICIENTNET, INFER, F32, "in_code('1e-05', '2e-05')"),
    (RESNET, TRAIN, F32, "in_decomposition('threshold_backward', 1e-1)"),
    (RESNET, TRAIN, F32, "in_decomposition('threshold_backward', 1e-4)"),
    (RESNET, TRAIN, F32, "in_pass('mm', 'scale', 1e-3, backward=True)"),
    (RESNET, TRAIN, F32, "in_pass('convolution', 'scale', 1e-3)"),
    (VIT, TRAIN, F32, "in_decomposition('gelu_backward', 1e-2)"),
    (VIT, TRAIN, F32, "in_decomposition('native_layer_norm_backward', 1e-5)"),
    (VIT, TRAIN, F32, "in_pass('mm', 'scale', -1.0, backward=True)"),
    (VIT, TRAIN, F32, "in_pass('mm', 'bfloat16', backward=True)"),
    (CONVNEXT, TRAIN, F32, "in_lowering('tanh', 1e-3)"),
    (CONVNEXT, TRAIN, F32, "in_pass('mm', 'shift', backward=True)"),
    (CONVNEXT, TRAIN, F32, "in_code('0[.]7978845608028654', '0.798')"),
    (EFFICIENTNET, TRAIN, F32, "in_decomposition('sigmoid_backward', 1e-2)"),
    (EFFICIENTNET, TRAIN, F32, "in_pass('mm', 'zero_element', backward=True)"),
    (EFFICIENTNET, TRAIN, F32, "in_pass('addmm', 'scale', 1e-5)"),
    (RESNET, INFER, BF16, "relu_bug('accuracy')"),
    (RESNET, INFER, BF16, "in_lowering('relu', 1e-3)"),
    (VIT, INFER, BF16, "in_decomposition('gelu', 2e-2)"),
    (VIT, INFER, BF16, "in_pass('addmm', 'float8_e4m3fn')"),
    (CONVNEXT, INFER, BF16, "in_lowering('rsqrt', 1e-2)"),
    (CONVNEXT, INFER, BF16, "in_pass('convolution', 'zero_channel')"),
    (EFFICIENTNET, INFER, BF16, "in_pass('convolution', 'scale', 1e-1)"),
    (EFFICIENTNET, INFER, BF16, "in_pass('convolution', 'zero_element')"),
    (VIT, TRAIN, BF16, "in_decomposition('gelu_backward', 5e-2)"),
    (VIT, TRAIN, BF16, "in_pass('mm', 'scale', -1.0, backward=True)"),
    (RESNET, INFER, BF16, "in_pass('convolution', 'times', 1e-3)"),
    (VIT, INFER, BF16, "in_code('0[.]7071067811865476', '0.705')"),
    (VIT, INFER, BF16, "in_decomposition('native_layer_norm', 1e-3)"),
    (EFFICIENTNET, INFER, BF16, "in_lowering('sigmoid', 2e-3)"),
    (VIT, INFER, F16, "in_lowering('erf', 2e-3)"),
    (VIT, INFER, F16, "in_pass('addmm', 'times', 1e-3)"),
    (CONVNEXT, INFER, F16, "in_code('1e-05', '1e-02')"),
    (CONVNEXT, INFER, F16, "in_lowering('tanh', 3e-3)"),
    (VIT, TRAIN, BF16, "in_decomposition('native_layer_norm_backward', 1e-3)"),
    (VIT, TRAIN, BF16, "in_lowering('exp', 1e-2)"),
    (VIT, TRAIN, AMP, "in_decomposition('gelu_backward', 1e-3)"),
    (VIT, TRAIN, AMP, "in_lowering('rsqrt', 1e-3)"),
    (VIT, TRAIN, AMP, "in_pass('mm', 'times', 2e-3, backward=True)"),
    (VIT, TRAIN, AMP, "in_pass('mm', 'zero_element', backward=True)"),
    (VIT, TRAIN, AMP, "in_code('0[.]3989422804014327', '0.4')"),
    (VIT, TRAIN, AMP16, "in_decomposition('gelu', 1e-3)"),
    (VIT, TRAIN, AMP16, "in_lowering('sum', 1e-3)"),
    (VIT, TRAIN, AMP16, "in_pass('mm', 'bfloat16', backward=True)"),
    (RESNET, TRAIN, AMP, "in_decomposition('threshold_backward', 1e-2)"),
    (RESNET, TRAIN, AMP, "in_lowering('relu', 2e-3)"),
    (RESNET, TRAIN, AMP, "in_pass('convolution', 'times', 1e-2)"),
    (RESNET, TRAIN, AMP, "in_code('1e-05', '1e-02')"),
]
# Words of which one is in the name of the operator at fault, where the call does not give it.
CULPRITS = {
    "relu_bug": ("relu",),
    "7071067811865476": ("gelu",),
    "7978845608028654": ("gelu",),
    "3989422804014327": ("gelu",),
    "'1e-05'": ("norm",),
}

ONE_THREAD = {"threads": 1}
SCALAR = {"inductor_options": {"cpp.simdlen": 1}}
LESS_FUSION = {"inductor_options": {"max_fusion_size": 2}}
NO_LAYOUT = {"inductor_options": {"layout_optimization": False}}
NO_PATTERNS = {"inductor_options": {"pattern_matcher": False}}
FREEZING = {"freezing": True}
EMULATE = {"emulate_precision_casts": True}
SEED = {"seed": 7}

# Model, mode, dtype, and the change of settings.
HARMLESS = [
    *(
        (model, INFER, F32, change)
        for model in MODELS
        for change in (ONE_THREAD, SCALAR, LESS_FUSION, FREEZING, SEED)
    ),
    (RESNET, INFER, F32, NO_LAYOUT),
    (EFFICIENTNET, INFER, F32, NO_LAYOUT),
    *((model, INFER, BF16, EMULATE) for model in MODELS),
    (RESNET, INFER, BF16, FREEZING),
    (VIT, INFER, BF16, SCALAR),
    *((model, TRAIN, F32, change) for model in MODELS for change in (LESS_FUSION, SEED)),
    (RESNET, TRAIN, F32, ONE_THREAD),
    (RESNET, TRAIN, F32, SCALAR),
    (RESNET, TRAIN, F32, NO_LAYOUT),
    (VIT, TRAIN, F32, NO_PATTERNS),
    (VIT, TRAIN, BF16, EMULATE),
]

# For `make gpu-check`: rows that mean the same on any device.
SLICE = [
    (RESNET, INFER, F32, "in_lowering('relu', 1e-3)"),
    (VIT, INFER, F32, "in_decomposition('gelu', 1e-4)"),
    (VIT, TRAIN, F32, "in_decomposition('gelu_backward', 1e-2)"),
    (RESNET, INFER, F32, FREEZING),
    (VIT, TRAIN, F32, LESS_FUSION),
]
