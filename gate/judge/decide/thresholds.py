"""Every number that a verdict depends on, each with its reason.

Limits on effort are not here, nor are the alignment's guesses, which only choose the op to blame.
tests/judge/unit/test_thresholds.py has a case for each that goes the other way when the number is moved.
"""

# Tolerances

# The rtol of one op, by the coarsest float type involved. A 1% error in a weight is past all but bfloat16's.
# float64's is no tighter because ONNX stores attributes, such as an epsilon, in float32.
OP_RTOL = {"float64": 1e-6, "float32": 1e-4, "float16": 4e-3, "bfloat16": 3e-2}
# The rtol of an output, in which the errors of all ops have added up.
OUTPUT_RTOL = {"float64": 1e-6, "float32": 3e-4, "float16": 8e-3, "bfloat16": 6e-2}
# How much wider an op's rtol is on extreme sizes and values. A kernel's long sums round more there, out of sight.
EXTREMES_FACTOR = 4
# The absolute accuracy to which runtimes compute Sigmoid and its kin: four steps of float32 at 1.
APPROXIMATION = 5e-7
# The least normal float32. Kernels flush smaller values to zero, or keep only a few of their bits.
UNDERFLOW = 1.2e-38
# What a lossy conversion may cost one op, and one output, as a share of its scale.
OP_BUDGET = {"fp16": 2e-2, "int8": 0.25}
OUTPUT_BUDGET = {"fp16": 3e-2, "int8": 0.5}
# Past this share of an output, a lossy file has no verdict until a metric or a tolerance says that it will do.
# Sound int8 files of untrained transformers and CNNs lose 9 to 13%, so a tenth would stop those.
UNSTATED_LOSS = 0.2
# An app's input that a scale, an offset or an order moves by more than this share is a mistake, even if no label
# changes. ImageNet's constants rounded to two digits move it by 2%, and 0.5 in their place by over 50%.
MISTAKEN_INPUT = 0.1
# Fewer values say little. They may be a tenth of their usual size by chance, or match another draw's.
FEW_VALUES = 16

# The scale of a tensor

# A value of at least MASK_FILL that stands MASK_GAP times above all the others fills a mask, and is no data.
MASK_FILL = 1e4
MASK_GAP = 10

# A channel that is far smaller than its tensor

# Its rtol, as a multiple of the tensor's. Its few values give only a rough scale.
CHANNEL_LOOSENESS = 20
# It may also err by this much of the tensor's tolerance: for float32, a few steps of the large values.
CHANNEL_FLOOR = 3e-3
# It counts as small by design when cancellation would make it so small less often than this.
CHANNEL_CHANCE = 1e-6
# It has no scale of its own when rounding moves it by this share.
CHANNEL_ALL_ROUNDING = 0.05

# Measured rounding

# An error may be this many times the measurement, as both sides round and the measurement is one draw.
ROUNDING_FACTOR = 4
# No error past this share of a result's scale is rounding.
ROUNDING_CEILING = 0.25
# A response to one step of the inputs that is past this share of the scale is a jump.
LARGEST_SMOOTH_RESPONSE = 0.02
# The steps by which a few roundings inside one op move its inputs, in effect.
INNER_STEPS = 8
# An element has no right answer when those steps move it by this share of its error. A jump moves it by all.
UNSTABLE_SHARE = 0.5

# Outputs that differ although every op is right

# Rounding tips at most this share of a tensor over a threshold, in an exact file and in a lossy one.
FLIPPED_SHARE = {"exact": 0.01, "lossy": 0.2}
# In a small tensor it may tip this many values.
FEW_FLIPS = 2
# An element that changes by less than this share has not been tipped.
FLIPPED_BY = 1e-3
# What follows an approximated op may multiply its error by this much, as where a score is scaled to pixels.
MOST_GAIN = 1000
# Nodes are blamed for a fusion first where it errs by this many tolerances, so that rounding on the way is not.
GROSS_FUSION = 20
# A tree's comparison is wrong when this share of the rows on its thresholds differ. A rounded threshold moves half.
ROWS_ON_THRESHOLDS = 0.8

# Whether a fault would have shown

# The entropy of the labels that must match. A wrong op then gives them once in a thousand times.
ENOUGH_BITS = 10
# A value within this of a function's limit is saturated: ten times the tolerance of a float32 op.
SATURATED_WITHIN = 1e-3
# With room for rounding of this share of a result's scale, a fault fits too.
WIDE_ROUNDING = 0.1
# A selection that keeps less than this share of a tensor hides the rest.
SMALL_SELECTION = 0.5

# Random draws

# Standard errors. Each comparison of two means goes past it by chance once in 10^10 times.
SIGNIFICANT = 6.5
# Draws that lie within this many tolerances of each other are one value.
DRAW_SLACK = 10

# Known failures

# A node is a fault of its own, which the entry does not cover, when the op errs by this share without it.
MUCH_LESS = 0.5

# The arithmetic of a quantized op, in multiples of the noise that its scales should cause

# One value errs by half a step at most, which is 1.73 times the typical error.
NOISE_SIZE = 2.0
# For a bias or a slope. Values near zero all round to it, which gives a healthy op some of each.
NOISE_DRIFT = 0.75
# For one channel, whose error may be one draw among the hundred thousand of a model.
NOISE_IN_A_CHANNEL = 8.0
# Times the spread of a figure over the draws of noise, which is wide where the values are few.
NOISE_CHANCE = 6.0
# The budget of an op with fewer than 8 bits. 4 bits with one scale for each channel lose half of it.
NARROW_BUDGET = 0.4
# Times the budget, for an op whose input has outliers.
OUTLIERS_FACTOR = 3
# The share of its integers that two kernels for one op may round differently.
TIPPED_SHARE = 0.05

# The weights of a quantized op, in steps of its grid

# Half a step for rounding, and as much again where a symmetric range cuts the largest weight.
WEIGHT_FARTHEST = 1.1
# As a root mean square. Rounding to nearest gives 0.29, and truncation 0.58.
WEIGHT_TYPICAL = 0.5
# Times the rounding error. A symmetric range cuts each block's largest weight of one sign.
WEIGHT_SLOPE = 0.25
# The relative error of a scale, which may be stored in float16.
SCALE_PRECISION = 1e-3
# Of the levels on one side of zero. `reduce_range` halves them, and so may a scale of 2**n.
WEIGHT_LEVELS_USED = 0.2

# A calibrated range

# Clipping fails past all three. A range cut at 2.4 standard deviations of normal data is about at the limit.
CLIPPED_SHARE = 0.005  # of the values; percentile calibration clips a fifth of this at most
CLIPPED_LOSS = 0.05  # of the scale
FEWEST_CLIPPED = 6  # fewer are what any new sample has beyond the extremes of the calibration set
# Rare values that carry this share of the scale may not be clipped either, in a tensor of MANY_VALUES or more.
OUTLIERS_LOSS = 0.25
MANY_VALUES = 256
# Clipping is harmless when the next op hands on less than this share of the loss. One that only averages hands on more.
CLIPPING_IGNORED = 1 / 3
# The values must span this share of the range, 26 of 256 levels, once there are FEWEST_FOR_USE of them.
RANGE_USED = 0.1
FEWEST_FOR_USE = 64
# A part of a tensor is lost when rounding errs by these shares of its spread and of its size.
# It then spans less than two steps, and is not nearly constant.
LOST_OF_SPREAD = 0.5
LOST_OF_SCALE = 0.25
# Fewer values lie that close by chance.
FEWEST_IN_A_PART = 6
# Unless some channel spans this many steps, it is the samples that hardly move the tensor.
LIVELY_STEPS = 32
# Among more than FEW_CHANNELS, a few that are nearly dead are usual, so this share must be lost.
FEW_CHANNELS = 32
CHANNELS_LOST = 0.25
