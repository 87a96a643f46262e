"""Every threshold that the judge, the worker and a diagnosis go by, with its reason.

The worker reads these to decide what else to measure, and which values of a link to locate. A
ratio is the compiled model's error over eager's, and an excess is that error over what rounding
explains.
"""

from typing import NamedTuple


class Closeness(NamedTuple):
    # In float32 roundings of the mean element.
    on_average: float
    at_worst: float
    # Of a 16-bit buffer's elements, those that float32's error may have rounded the other way.
    share_moved: float


class Precision(NamedTuple):
    # No error counts as smaller than this share of the tensor's RMS: a lucky eager run is no bar.
    floor: float
    # The ratio at which a large tensor's error is raised. In 16 bits a compiler mostly rounds less
    # often than eager, so a little above eager is already news.
    raised_if_large: float
    # The excess that is a bug. In float32, a long sum taken in another order can be tens of times
    # less accurate than eager's.
    bug_excess: float
    # The growth since main that is a bug. In float32, a sound change to the order of a sum can
    # cost a factor of ten.
    far_above_main: float


FLOAT32 = Precision(floor=2.0**-24, raised_if_large=4.0, bug_excess=50.0, far_above_main=16.0)
BFLOAT16 = Precision(floor=2.0**-10, raised_if_large=1.5, bug_excess=10.0, far_above_main=10.0)
FLOAT16 = BFLOAT16._replace(floor=2.0**-13)
# Nothing finer shows what a float64 model's own error is, so it is taken as thousands of roundings.
FLOAT64 = FLOAT32._replace(floor=2.0**-40)
BY_DTYPE: dict[str | None, Precision] = {
    "float64": FLOAT64,
    "float32": FLOAT32,
    "bfloat16": BFLOAT16,
    "amp_bf16": BFLOAT16,
    "float16": FLOAT16,
    "amp_fp16": FLOAT16,
    # An import need not say.
    None: FLOAT32,
}

# ---- Raised errors ----

# A sound compile stays under this ratio, but for luck.
RAISED_RATIO = 4.0
# From this many elements an RMSE is steady enough for `raised_if_large`.
LARGE_TENSOR = 256
# A ratio that rounding and a flipped sign in Adam do not reach together.
FAR_RATIO = 50
# Near the smallest float32, an implementation may flush to zero or clamp.
LEAST_ERROR = 1e-36
# One ReLU or max-pool decision that flips can move a gradient by up to about 0.7% of its size.
MAX_FLIP_RELATIVE_ERROR = 0.02

# ---- Findings ----

# The envelope is the largest of a few samples, so rounding can exceed it by this much.
MAX_ROUNDING_EXCESS = 2.0
# Where eager itself is this far off, the true value is zero and both errors are noise.
MAX_EAGER_RELATIVE_ERROR = 0.25
# Such noise comes from sums inside operators, whose order the envelope does not vary.
NOISE_ALLOWANCE = 20.0
# Among many near-ties, a few flips of an integer escape any finite number of disturbed runs.
MAX_UNMOVED_SHARE = 0.5
# Overruling PyTorch takes more than the lack of a finding: an excess under this share of a bug's.
MAX_EXCUSED_SHARE = 0.5
# Logits are masked with -1e4 or less as often as with -inf. Values this large, where they are this
# many times the rest, would swamp every other error, and are left to PyTorch's rule.
LARGE_VALUE = 9000.0
SWAMPING_FACTOR = 100
# A mask in eager is one that the reference has, too, at this share of the usual mask's size.
MASK_SHARE_IN_REFERENCE = 0.25
# A mask or a near-overflow counts as one from this share of its size, since scores are added to it.
SPECIAL_VALUE_SHARE = 0.5

# ---- Links ----

# A link's allowance is the largest of several made-up roundings, and a slope's is its standard
# error. This leaves room above the largest sound excess in docs/benchmarks.md.
MAX_LINK_EXCESS = 8.0
# With an excess this small, no further roundings are made up, and a link proves rounding.
SETTLED_EXCESS = 2.5
# Any buffer may be this many float32 roundings off, of each element and of the mean one, since
# a kernel may order and fuse its arithmetic otherwise. A slope, which averages, may be half that.
LEAST_ROUNDINGS = 4
# A buffer this close passes with no made-up rounding. The bounds only spare work.
WELL_ROUNDED = Closeness(on_average=3, at_worst=32, share_moved=2**-8)
# Each pair is one draw and its mirror image, so that a flip either way is seen.
DISTURBED_PAIRS = 6
# A float32 function may be this many roundings off, as a GPU's division and `exp` are.
FLOAT32_ROUNDINGS = 8
# A float32 sum is valid in any order. Taken in turn, n equal terms lose about n/4 roundings, and a
# compiler splits a long sum into blocks, so n counts for no more than this times its root.
SUM_ORDER_FACTOR = 16
# An element that made-up roundings move this many times the usual has flipped. Of as many flips,
# one may escape them all.
FLIP_FACTOR = 16
# A decomposition may write a constant with no more than float32's digits.
CONSTANT_ERROR = 2.0**-25
# Where the true value is zero only noise is left, of which float64 has far less than eager.
SHARE_OF_EAGERS_ERROR = 2.0**-12
# Beyond this a value is a mask's, and would drown the rest.
HUGE_VALUE = 1e30
# A watched graph is checked again once it has had this many times the calls, so that a thousand
# calls cost six checks.
WATCH_INTERVAL_FACTOR = 4

# ---- Against main ----

# On the same data, a sound change moves the size of a known problem by less than this.
WORSE_FACTOR = 4.0
# With another seed a failure changes size by luck, but not this much.
OTHER_DATA_FACTOR = 100.0
# A regression and its fix are two changes, and prove nothing about noise.
MIN_FLIPS = 3
# An override is called unneeded only after enough runs for a flaky case to have failed.
MIN_RUNS_UNNEEDED = 10

# ---- The vote, and suggestions ----

# Luck does not put an error this many times over its limit.
NEVER_OUTVOTED_LOAD = 10
# The tolerances that are ever suggested: few and round, like those in PyTorch's lists.
RUNGS = (0.001, 0.002, 0.005, 0.01, 0.02, 0.04, 0.08, 0.16)
# A tolerance that covered a higher ratio would cover most bugs too.
MAX_SUGGESTED_RATIO = 50
# Rather than raise a tolerance more than this, the narrower small-tensor multiplier is tried.
LARGE_STEP = 10
# The harness logs errors to five decimals.
LOG_ROUNDING = 0.5e-5

# ---- What else the worker measures ----

# A flip is the luck of one input, and seldom lasts through this many.
FURTHER_INPUTS = 6
# In a large network most inputs flip something, so an error that could be a flip, and that is high
# enough to fail a pull request in some dtype, has to last through more.
FURTHER_INPUTS_FOR_A_FLIP = 12
HIGH_RATIO = min(each.far_above_main for each in BY_DTYPE.values())
# A tensor whose error is this share of its size leaves no doubt for further inputs to settle.
MOSTLY_ERROR = 0.5
# A call needs no float64 run if it is as close to eager as the main call was. Eager's error there
# counts for no more than this many floors, or a noisy tensor would excuse anything.
MAX_USUAL_FLOORS = 64
# A mean loss made a gradient mere noise if random weights leave it this many times cleaner.
NOISIER_FACTOR = 16
# Enough to draw every rounding anew in bfloat16, and little enough to stay the same kind of input.
NEAR_INPUT = (0.97, 1.03)
# Far enough for a stale result to stand out from 16-bit rounding. Probabilities stay under 1.
FAR_INPUT = (0.25, 1.0)
# Each is a float64 run, and an RMS over many elements varies little between them.
ENVELOPE_SAMPLES = 3
# One missed flip of an integer would be a false alarm, so those get more runs and more noise.
INTEGER_SAMPLES = 16
INTEGER_ROUNDINGS = 4
# That noise is itself rounded in eager's dtype, so it starts from a few float32 roundings.
LEAST_INTEGER_UNIT = 4 * FLOAT32.floor
# Eager's CPU kernel adds in float64, and a compiler's in float32, in blocks of about this size.
BATCH_NORM_BLOCK = 4096
# The gradient of a mean is the same everywhere, and the roundings of equal terms do not cancel.
EQUAL_TERMS_FACTOR = 4
# Whole numbers up to here are exact in every dtype, bfloat16 too, so they are not disturbed.
LARGEST_EXACT_WHOLE = 256
# A capturable or compiled Adam works out 1 - 0.999**step in float32, which loses ten bits. After
# the square root, and over two steps, that typically moves a weight this share of the rate.
ADAM_ENVELOPE = FLOAT32.floor / (1 - 0.999) / 4
# A product in TF32 keeps ten bits of each factor, and a kernel may cut the rest off.
TF32_UNIT = 2.0**-10

# ---- Diagnosis ----

# An experiment shows a symptom above halfway from a sound error, on a log scale. The sound error
# is taken as at most this share of the one seen, so that the two stay apart.
MAX_SOUND_SHARE = 0.25
# And as at least this share, since an exact eager has no error to be halfway from.
MIN_SOUND_SHARE = 1e-12
# A module's own output varies more than the model's, so it departs at this many raised ratios,
MODULE_MARGIN = 2
# and at this power of the symptom's ratio, since an error grows on its way to the output.
MODULE_RATIO_POWER = 0.25

# ---- PyTorch's rule. These are the numbers of torch._dynamo.utils.same, and not ours to tune ----

MIN_SIMILARITY = 0.99
BETTER_THAN_EAGER_TOLERANCE = 0.04
# An RMSE passes up to a multiplier times eager's, plus the tolerance over this.
TOLERANCE_DIVISOR = 10
MULTIPLIER = 2.0
# For 16 bits, for a tensor of few elements, and under a high tolerance.
NOISY_MULTIPLIER = 3.0
FEW_ELEMENTS = 1000
HIGH_TOLERANCE = 0.02
# With `small_tensor_multiplier`, by the most elements.
SMALL_TENSOR_MULTIPLIERS = {10: 10.0, 500: 8.0}
# For bfloat16 with folded convolutions.
LARGEST_MULTIPLIER = 10.0
