"""Each function that `fix` may copy computes what torch's own does, and both exporters get it right."""

import io
import warnings
from functools import partial

import onnxruntime
import pytest
import torch
from torch.nn import functional

from gate.fix.table import REPLACED, equivalents
from gate.worker.sources.pytorch import equivalents as ours

pytestmark = pytest.mark.slow


def normal(*shape, dtype=torch.float32):
    return torch.randn(shape, generator=torch.Generator().manual_seed(len(shape)), dtype=dtype)


IMAGE, ROWS, DOUBLES = normal(2, 4, 9, 13), normal(5, 6), normal(2, 4, 7, 6, dtype=torch.float64)
AXES = torch.tensor([[0.0, -0.0, 1, -1, 0, 0, 2, -3], [-1.0, -1, 0, 0, 0, 5, -2, -1]])
INDEX, EDGES = torch.tensor([1, 3, 3, 1, 0]), torch.tensor([-1.0, 0, 0.5])
NO_FIRST_ROW = torch.ones(9, 9).tril(-1).bool()
resize = functional.interpolate

# The function of ours, torch's, the input, and how either is called with it.
CASES = [
    ("_scaled_avg_pool", functional.avg_pool2d, IMAGE, lambda f, x: f(x, 3, 2, 1, divisor_override=2)),
    ("_avg_pool", functional.avg_pool2d, IMAGE, lambda f, x: f(x, 2, 2, 1, True)),
    ("_avg_pool", functional.avg_pool2d, IMAGE, lambda f, x: f(x, (3, 4), (2, 3), 1, True, False)),
    ("_avg_pool", functional.avg_pool2d, IMAGE, lambda f, x: f(x, (2, 3), ceil_mode=True, divisor_override=5)),
    ("_max_pool", functional.max_pool2d, IMAGE, lambda f, x: f(x, (2, 3), 2, 1, (1, 2), True)),
    ("_adaptive_avg_pool", functional.adaptive_avg_pool2d, IMAGE, lambda f, x: f(x, (4, None))),
    ("_adaptive_max_pool", functional.adaptive_max_pool2d, IMAGE, lambda f, x: f(x, 5)),
    ("_resize_nearest", resize, normal(1, 2, 4, 26), lambda f, x: f(x, (4, 64))),
    ("_resize_nearest", resize, IMAGE, lambda f, x: f(x, scale_factor=1.7, mode="nearest-exact")),
    ("_resize_smoothly", resize, IMAGE, lambda f, x: f(x, scale_factor=2.5, mode="bilinear")),
    ("_resize_smoothly", resize, IMAGE, lambda f, x: f(x, (1, 20), mode="bicubic", align_corners=True)),
    ("_resize_smoothly", resize, IMAGE, lambda f, x: f(x, (4, 17), mode="bicubic", antialias=True)),
    ("_resize_smoothly", resize, IMAGE, lambda f, x: f(x, scale_factor=0.6, mode="bilinear", antialias=True)),
    ("_resize_by_area", resize, IMAGE, lambda f, x: f(x, (4, 5), mode="area")),
    ("_logsigmoid", functional.logsigmoid, ROWS * 100, lambda f, x: f(x)),
    ("_softplus", functional.softplus, ROWS * 3, lambda f, x: f(x, 2.0, 2.0)),
    ("_log1p", torch.log1p, torch.logspace(-9, 2, 40), lambda f, x: f(x) / x),
    ("_expm1", torch.expm1, torch.logspace(-9, 1, 40), lambda f, x: f(x) / x),
    ("_logaddexp", torch.logaddexp, ROWS * 100, lambda f, x: f(x[0], x[1])),
    ("_atan2", torch.atan2, AXES, lambda f, x: f(x[0], x[1])),
    ("_floor_divide", torch.floor_divide, torch.arange(-7, 7), lambda f, x: f(x, 3)),
    ("_remainder", torch.remainder, torch.arange(-7, 7), lambda f, x: f(x, -3)),
    ("_gelu", functional.gelu, DOUBLES * 3, lambda f, x: f(x)),
    ("_gelu", functional.gelu, DOUBLES * 3, lambda f, x: f(x, approximate="tanh")),
    ("_erf", torch.erf, torch.linspace(-8, 8, 65, dtype=torch.float64), lambda f, x: f(x)),
    ("_with_nan", torch.amax, ROWS.masked_fill(ROWS > 1, torch.nan), lambda f, x: f(x, dim=1)),
    ("_of_all_axes", torch.argmax, ROWS, lambda f, x: f(x, keepdim=True)),
    ("_in_float64", torch.sum, ROWS, lambda f, x: f(x, 1)),
    ("_median", torch.median, ROWS, lambda f, x: f(x) + f(x, 1).values),
    ("_kthvalue", torch.kthvalue, ROWS, lambda f, x: f(x, 2, 0, True).indices),
    ("_bucketize", torch.bucketize, AXES, lambda f, x: f(x, EDGES, right=True)),
    ("_searchsorted", torch.searchsorted, AXES, lambda f, x: f(EDGES, x)),
    ("_index_add", torch.index_add, ROWS, lambda f, x: f(x, 0, INDEX, x.cos())),
    ("_index_put", torch.index_put, ROWS, lambda f, x: f(x, (INDEX,), x.cos(), accumulate=True)),
    ("_attention", functional.scaled_dot_product_attention, IMAGE, lambda f, x: f(x, x, x, attn_mask=NO_FIRST_ROW)),
    ("_convolve", functional.conv2d, DOUBLES, lambda f, x: f(x, x[:, :2, :3, :2], x[:, 0, 0, 0], 2, 1, (1, 2), 2)),
    ("_inverse", torch.linalg.inv, normal(2, 4, 4) * (1 - torch.eye(4)), lambda f, x: f(x)),
    ("_solve", torch.linalg.solve, ROWS, lambda f, x: f(x[:, :5], x[:, 5])),
    ("_cumsum_of_integers", torch.cumsum, ROWS, lambda f, x: f(x > 0, dim=1)),
    ("_in_a_common_type", torch.where, ROWS, lambda f, x: f(x > 0, x > 1, x < -1)),
    ("_unfused", torch.clone, ROWS, lambda f, x: f(x)),
]


class Calling(torch.nn.Module):
    def __init__(self, call):
        super().__init__()
        self.call = call

    def forward(self, x):
        return self.call(x)


def test_every_equivalent_has_a_case():
    assert {name for name, each in equivalents().items() if each.op} <= {name for name, *_ in CASES}


@pytest.mark.parametrize(("name", "theirs", "x", "call"), CASES, ids=[case[0] for case in CASES])
def test_it_computes_what_torch_does_in_eager_mode_and_through_both_exporters(name, theirs, x, call):
    function = getattr(ours, name)
    if equivalents()[name].parameters[0] == REPLACED:
        function = partial(function, theirs)
    want = call(theirs, x)
    bound = 1e-7 if want.dtype == torch.float64 else 1e-4
    is_close = partial(torch.testing.assert_close, rtol=bound, atol=bound / 5, equal_nan=True)
    is_close(call(function, x), want)
    for dynamo in (False, True):
        model, file = Calling(partial(call, function)).eval(), io.BytesIO()
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            torch.onnx.export(model, (x,), file, input_names=["x"], dynamo=dynamo, verbose=False, external_data=False)
        (got,) = onnxruntime.InferenceSession(file.getvalue()).run(None, {"x": x.numpy()})
        is_close(torch.from_numpy(got), want, msg=lambda text, dynamo=dynamo: f"dynamo={dynamo}: {text}")
