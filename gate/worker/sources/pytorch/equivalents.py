"""Other ways to write what torch's exporters refuse or get wrong. `onnx-gate fix` copies them into the user's file.

The gate reads this file as text. Each function takes the arguments of the call that it replaces, and uses only
`torch`, `functional` and functions of this file. A first parameter `function` gets the replaced function itself.
One that is a single `return` is written in the call's place.
"""

from __future__ import annotations

from typing import Any, Callable

import torch
from torch.nn import functional

Function = Callable[..., Any]


def replaces(op: str, calls: str = "", modules: str = "", hint: str = "") -> Callable[[Function], Function]:
    """`op` is a pattern for the failed op's name. `calls` and `modules` are names, the nth module calling the nth.

    With a `hint`, the function is for calls whose text has that pattern.
    """
    return lambda function: function


# Pooling


@replaces("avg_pool", "avg_pool2d", hint="divisor_override")
def _scaled_avg_pool(
    function: Any, input: Any, kernel_size: Any, stride: Any = None, padding: Any = 0, *, divisor_override: Any
) -> Any:
    return function(input, kernel_size, stride, padding) * (kernel_size**2 / divisor_override)


@replaces("avg_pool", "avg_pool1d avg_pool2d avg_pool3d", "AvgPool1d AvgPool2d AvgPool3d")
def _avg_pool(
    function: Any,
    input: Any,
    kernel_size: Any,
    stride: Any = None,
    padding: Any = 0,
    ceil_mode: Any = False,
    count_include_pad: Any = True,
    divisor_override: Any = None,
) -> Any:
    """Average pooling for ONNX, with its padding and its divisor written out."""
    kernel, step, pad = (_per_axis(each, input) for each in (kernel_size, stride or kernel_size, padding))
    own, extra = _pool_padding(kernel, step, pad, ceil_mode)
    mean = function(functional.pad(functional.pad(input, own), extra), kernel, step)
    if divisor_override:
        return mean * (torch.Size(kernel).numel() / divisor_override)
    counted = functional.pad(torch.ones_like(input[:1, :1]), own, value=float(count_include_pad))
    return mean / function(functional.pad(counted, extra), kernel, step)


@replaces("max_pool", "max_pool1d max_pool2d max_pool3d", "MaxPool1d MaxPool2d MaxPool3d")
def _max_pool(
    function: Any,
    input: Any,
    kernel_size: Any,
    stride: Any = None,
    padding: Any = 0,
    dilation: Any = 1,
    ceil_mode: Any = False,
) -> Any:
    """Max pooling for ONNX, with its padding written out."""
    given = (kernel_size, stride or kernel_size, padding, dilation)
    kernel, step, pad, gaps = (_per_axis(each, input) for each in given)
    own, extra = _pool_padding([(size - 1) * gap + 1 for size, gap in zip(kernel, gaps)], step, pad, ceil_mode)
    padded = functional.pad(input, [a + b for a, b in zip(own, extra)], value=float("-inf"))
    return function(padded, kernel, step, 0, gaps)


def _per_axis(value: Any, input: Any) -> Any:
    return list(value) if isinstance(value, (list, tuple)) else [value] * (input.dim() - 2)


def _pool_padding(kernel: Any, step: Any, pad: Any, ceil_mode: Any) -> Any:
    """The padding that was asked for, and what ceil_mode adds at the end of each axis."""
    own, extra = [], []
    for size, stride, padding in reversed(list(zip(kernel, step, pad))):
        own += [padding, padding]
        extra += [0, min(stride - 1, size - padding - 1) if ceil_mode else 0]
    return own, extra


@replaces(
    "adaptive_avg_pool",
    "adaptive_avg_pool1d adaptive_avg_pool2d adaptive_avg_pool3d",
    "AdaptiveAvgPool1d AdaptiveAvgPool2d AdaptiveAvgPool3d",
)
def _adaptive_avg_pool(input: Any, output_size: Any) -> Any:
    """Adaptive average pooling for ONNX, at any size."""
    for axis, count in enumerate(_per_axis(output_size, input), 2):
        if count is not None:
            windows = _windows(input, axis, count).to(input.dtype)
            input = (input.transpose(axis, input.dim() - 1) @ windows.t()) / windows.sum(1)
            input = input.transpose(axis, input.dim() - 1)
    return input


@replaces(
    "adaptive_max_pool",
    "adaptive_max_pool1d adaptive_max_pool2d adaptive_max_pool3d",
    "AdaptiveMaxPool1d AdaptiveMaxPool2d AdaptiveMaxPool3d",
)
def _adaptive_max_pool(input: Any, output_size: Any) -> Any:
    """Adaptive max pooling for ONNX, at any size."""
    for axis, count in enumerate(_per_axis(output_size, input), 2):
        if count is not None:
            rows = input.transpose(axis, input.dim() - 1).unsqueeze(-2)
            largest = torch.where(_windows(input, axis, count), rows, float("-inf")).amax(-1)
            input = largest.transpose(axis, input.dim() - 1)
    return input


def _windows(input: Any, axis: Any, count: Any) -> Any:
    """For each of `count` windows, which positions of that axis it covers."""
    size = input.shape[axis]
    window = torch.arange(count, device=input.device).unsqueeze(1)
    position = torch.arange(size, device=input.device)
    return ((position + 1) * count > window * size) & (position * count < (window + 1) * size)


# Resizing


@replaces("interpolate|upsample", "interpolate", "Upsample", hint="nearest|^(?!.*mode)")
def _resize_nearest(input: Any, size: Any = None, scale_factor: Any = None, mode: Any = "nearest") -> Any:
    """Nearest resizing for ONNX, with torch's own choice of positions."""
    for axis, count, step in _resized_axes(input, size, scale_factor):
        position = torch.arange(count, device=input.device) + (0.5 if mode == "nearest-exact" else 0.0)
        input = input.index_select(axis, (position * step).long().clamp(max=input.shape[axis] - 1))
    return input


@replaces("interpolate|upsample", "interpolate", "Upsample", hint="linear|cubic")
def _resize_smoothly(
    input: Any,
    size: Any = None,
    scale_factor: Any = None,
    mode: Any = "bilinear",
    align_corners: Any = None,
    recompute_scale_factor: Any = None,
    antialias: Any = False,
) -> Any:
    """Linear and cubic resizing for ONNX, as one matrix product for each axis."""
    for axis, count, step in _resized_axes(input, size, scale_factor, recompute_scale_factor):
        length = input.shape[axis]
        target = torch.arange(count, device=input.device).unsqueeze(1)
        centre = (target + 0.5) * step - 0.5
        if align_corners:
            centre = target * ((length - 1) / target.max().clamp(min=1))
        reach = 0 if antialias else 2  # without antialiasing, the border is repeated
        source = torch.arange(length + 2 * reach, device=input.device) - reach
        gap = (source - centre).abs() / (step.clamp(min=1) if antialias else 1)
        weights = (1 - gap).clamp(min=0)
        if mode == "bicubic":
            a = -0.5 if antialias else -0.75
            outer = a * (gap.clamp(max=2) - 1) * (gap.clamp(max=2) - 2) ** 2
            weights = torch.where(gap < 1, ((a + 2) * gap - (a + 3)) * gap * gap + 1, outer)
        weights = (weights / weights.sum(1, keepdim=True)).to(input.dtype)
        rows = input.index_select(axis, source.clamp(min=0).clamp(max=length - 1)).transpose(axis, input.dim() - 1)
        input = (rows @ weights.t()).transpose(axis, input.dim() - 1)
    return input


@replaces("interpolate|upsample|adaptive_avg_pool", "interpolate", "Upsample", hint="area")
def _resize_by_area(input: Any, size: Any = None, scale_factor: Any = None, mode: Any = "area") -> Any:
    """Resizing by area for ONNX."""
    return _adaptive_avg_pool(input, [count for _, count, _ in _resized_axes(input, size, scale_factor)])


def _resized_axes(input: Any, size: Any, scale_factor: Any, recompute: Any = False) -> Any:
    """For each axis, its new size, and the distance of two new positions among the old ones."""
    one, axes = torch.ones((), device=input.device), []
    for axis, (count, factor) in enumerate(zip(_per_axis(size, input), _per_axis(scale_factor, input)), 2):
        if count is None:
            count = input.shape[axis] * round(factor * 10**6) // 10**6
        step = one * (1 / factor) if factor and not recompute else one * input.shape[axis] / count
        axes.append((axis, count, step))
    return axes


# Elementwise functions


@replaces("log_?sigmoid", "logsigmoid", "LogSigmoid")
def _logsigmoid(input: Any) -> Any:
    return -functional.softplus(-input)


@replaces("softplus", "softplus", "Softplus")
def _softplus(input: Any, beta: Any = 1, threshold: Any = 20) -> Any:
    return torch.where(input * beta > threshold, input, functional.softplus(input * beta) / beta)


@replaces("log1p", "log1p")
def _log1p(input: Any) -> Any:
    """log1p for ONNX, accurate near 0."""
    rounded = input + 1
    return torch.where(input.abs() < 0.01, input * (1 - input * (0.5 - input / 3)), rounded.log())


@replaces("expm1", "expm1")
def _expm1(input: Any) -> Any:
    """expm1 for ONNX, accurate near 0."""
    series = input * (1 + input * (0.5 + input / 6))
    return torch.where(input.abs() < 0.01, series, input.exp() - 1)


@replaces("logaddexp", "logaddexp")
def _logaddexp(input: Any, other: Any) -> Any:
    return torch.maximum(input, other) + functional.softplus(-(input - other).abs())


@replaces("atan2|arctan2", "atan2 arctan2")
def _atan2(input: Any, other: Any) -> Any:
    """atan2 for ONNX, right on the axes too."""
    angle = torch.where(input == 0, 0.0, (input / other).atan())
    half_turn = torch.where(1 / input < 0, -torch.pi, torch.pi)  # by the sign of a zero too
    return torch.where(1 / other < 0, angle + half_turn, angle)


@replaces("floor_?div", "floor_divide")
def _floor_divide(input: Any, other: Any) -> Any:
    return torch.div(input, other, rounding_mode="floor")


@replaces("remainder", "remainder")
def _remainder(input: Any, other: Any) -> Any:
    return input - torch.div(input, other, rounding_mode="floor") * other


@replaces("gelu", "gelu", "GELU")
def _gelu(input: Any, approximate: Any = "none") -> Any:
    """GELU for onnxruntime, which has no Erf for float64."""
    if approximate == "tanh":
        return input * torch.sigmoid((input + 0.044715 * input**3) * (8 / torch.pi) ** 0.5)
    return input * (1 + _erf(input * input.new_tensor(0.5**0.5))) / 2


@replaces("erf", "erf")
def _erf(input: Any) -> Any:
    """erf for onnxruntime in float64, from its power series. Past 6 it is 1 in every digit."""
    near = input.clamp(-6, 6)
    order = torch.arange(110, dtype=input.dtype, device=input.device)
    square = (near * near).unsqueeze(-1)
    terms = order * (2 * square).clamp(min=1e-30).log() - (2 * order + 1).log().cumsum(0) - square
    return near * terms.exp().sum(-1) * input.new_tensor(2 / torch.pi**0.5)


# Reductions, searches and writes


@replaces("amax|amin|\\.max|\\.min", "amax amin")
def _with_nan(function: Any, input: Any, dim: Any, keepdim: Any = False) -> Any:
    """The largest or smallest value for onnxruntime, which may skip a NaN."""
    has_nan = input.isnan().to(input.dtype).sum(dim, keepdim) > 0
    return torch.where(has_nan, float("nan"), function(input, dim, keepdim))


@replaces("argmax|argmin", "argmax argmin", hint="keepdim")
def _of_all_axes(function: Any, input: Any, *, keepdim: Any) -> Any:
    return function(input).reshape([1] * input.dim())


@replaces("cumsum", "cumsum")
def _cumsum_of_integers(input: Any, dim: Any) -> Any:
    return input.to(torch.promote_types(input.dtype, torch.int64)).cumsum(dim)


@replaces("sum|mean|var|std|norm|prod", "sum mean var std norm prod cumsum")
def _in_float64(function: Any, input: Any, *args: Any, **kwargs: Any) -> Any:
    """For onnxruntime, which loses digits in a long sum of float32."""
    return function(input.double(), *args, **kwargs).to(input.dtype)


@replaces("median", "median")
def _median(input: Any, dim: Any = None, keepdim: Any = False) -> Any:
    """The median for ONNX, by sorting."""
    if dim is None:
        return _kthvalue(input.flatten(), (input.numel() + 1) // 2)[0]
    return _kthvalue(input, (input.shape[dim] + 1) // 2, dim, keepdim)


@replaces("kthvalue", "kthvalue")
def _kthvalue(input: Any, k: Any, dim: Any = -1, keepdim: Any = False) -> Any:
    """The kth smallest value for ONNX, by sorting."""
    picked = [each.narrow(dim, k - 1, 1) for each in input.sort(dim)]
    return torch.return_types.kthvalue([each if keepdim else each.squeeze(dim) for each in picked])


@replaces("bucketize|searchsorted", "bucketize")
def _bucketize(input: Any, boundaries: Any, *, right: Any = False) -> Any:
    """bucketize for ONNX, by counting the boundaries below each value."""
    below = boundaries <= input.unsqueeze(-1) if right else boundaries < input.unsqueeze(-1)
    return below.long().sum(-1)


@replaces("searchsorted", "searchsorted")
def _searchsorted(sorted_sequence: Any, input: Any, *, right: Any = False, side: Any = "left") -> Any:
    """searchsorted for ONNX."""
    return _bucketize(input, sorted_sequence.unsqueeze(-2), right=right or side == "right")


@replaces("index_add", "index_add")
def _index_add(input: Any, dim: Any, index: Any, source: Any) -> Any:
    """index_add for ONNX, where an index may repeat."""
    shape = [-1 if axis == dim % input.dim() else 1 for axis in range(input.dim())]
    return input.scatter_add(dim, index.reshape(shape).expand_as(source), source)


@replaces("index_put", "index_put", hint="True")
def _index_put(input: Any, indices: Any, values: Any, accumulate: Any) -> Any:
    """An accumulating index_put for ONNX, where an index may repeat."""
    (index,) = indices
    return _index_add(input, 0, index, values.expand(index.shape[0], *input.shape[1:]))


# Layers and matrices


@replaces("scaled_dot_product", "scaled_dot_product_attention")
def _attention(query: Any, key: Any, value: Any, attn_mask: Any, *args: Any, **kwargs: Any) -> Any:
    """Attention for ONNX. As in torch, a row whose mask hides everything gives zeros."""
    keeps = attn_mask if attn_mask.dtype == torch.bool else attn_mask != float("-inf")
    attended = functional.scaled_dot_product_attention(query, key, value, attn_mask, *args, **kwargs)
    return torch.where(keeps.any(-1, keepdim=True), attended, 0.0)


@replaces("conv", "conv1d conv2d conv3d", "Conv1d Conv2d Conv3d")
def _convolve(
    input: Any, weight: Any, bias: Any = None, stride: Any = 1, padding: Any = 0, dilation: Any = 1, groups: Any = 1
) -> Any:
    """A convolution as a matrix product, which onnxruntime has for float64 too."""
    step, pad, gaps = (_per_axis(each, input) for each in (stride, padding, dilation))
    patches = functional.pad(input, [side for each in reversed(pad) for side in (each, each)])
    for at, size in enumerate(weight.shape[2:]):  # each axis becomes two: the window, and the place in it
        starts = torch.arange(0, patches.shape[2 + 2 * at] - (size - 1) * gaps[at], step[at], device=input.device)
        index = starts.unsqueeze(1) + torch.arange(size, device=input.device) * gaps[at]
        patches = patches[(slice(None),) * (2 + 2 * at) + (index,)]
    patches = patches.permute(0, 1, *range(3, patches.dim(), 2), *range(2, patches.dim(), 2))
    rows = weight.reshape(groups, weight.shape[0] // groups, -1)
    result = rows @ patches.reshape(input.shape[0], groups, rows.shape[2], -1)
    result = result if bias is None else result + bias.reshape(groups, -1, 1)
    return result.reshape(input.shape[0], -1, *patches.shape[input.dim() :])


@replaces("inv", "inv inverse")
def _inverse(input: Any) -> Any:
    """The inverse of small matrices for ONNX."""
    return _solve(input, torch.eye(input.shape[-1], dtype=input.dtype, device=input.device).expand_as(input))


@replaces("solve", "solve")
def _solve(A: Any, B: Any) -> Any:
    """Small linear systems for ONNX, by Gauss-Jordan elimination with pivoting, in float64."""
    size, is_vector = int(A.shape[-1]), B.dim() < A.dim()
    rows = torch.cat([A, B.unsqueeze(-1) if is_vector else B], -1).double()
    position = torch.arange(size, device=A.device).unsqueeze(1)
    for column in range(size):
        best = rows[..., column:, column : column + 1].abs().argmax(-2, keepdim=True) + column
        pivot = (rows * (position == best)).sum(-2, keepdim=True)
        rows = torch.where(position == best, rows[..., column : column + 1, :], rows)
        pivot = pivot / pivot[..., column : column + 1]
        rows = torch.where(position == column, pivot, rows - rows[..., column : column + 1] * pivot)
    solution = rows[..., size:].to(A.dtype)
    return solution.squeeze(-1) if is_vector else solution


# For any op


def _in_a_common_type(function: Any, *args: Any, **kwargs: Any) -> Any:
    """Compute in a type for which onnxruntime has a kernel."""
    own = [each.dtype for each in args if torch.is_tensor(each)][-1]
    common = torch.float32 if own.is_floating_point else torch.float64 if own == torch.int64 else torch.int32
    is_where = function is torch.where  # whose condition stays as it is
    cast = [torch.is_tensor(each) and each.dtype == own and not (is_where and at == 0) for at, each in enumerate(args)]
    result = function(*(each.to(common) if is_cast else each for each, is_cast in zip(args, cast)), **kwargs)
    return result.to(own) if result.dtype == common else result


def _unfused(value: Any) -> Any:
    """The same tensor. It keeps onnxruntime from fusing the ops on either side, which it does wrongly."""
    flat = value.flatten()
    return torch.maximum(flat, flat).reshape(value.shape)
