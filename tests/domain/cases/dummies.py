"""An export script that gives each model a dummy example. A stem that starts with `ok` is a correct export."""

import sys

import torch
from onnxruntime.quantization import CalibrationDataReader, quantize_static
from torch import nn
from torch.export import Dim
from torch.nn import functional
from torch.onnx import is_in_onnx_export as exporting

LONG = torch.int64
ROWS = {0: "batch", 1: "length"}
torch.manual_seed(0)


class Net(nn.Module):
    """A function with some layers."""

    def __init__(self, function):
        super().__init__()
        self.function = function
        self.table, self.mix, self.head = nn.Embedding(300, 12), nn.Linear(12, 12), nn.Linear(12, 3)
        self.bags, self.rnn = nn.EmbeddingBag(40, 12, mode="sum"), nn.GRU(12, 12, batch_first=True)
        self.conv = nn.Conv2d(3, 6, 3, padding=1)

    def forward(self, *inputs):
        return self.function(self, *inputs)


def path_of(stem):
    return f"{sys.argv[1]}/{stem}.onnx"


def traced(axes=None, **example):
    def export(function):
        options = {"input_names": list(example), "dynamic_axes": axes, "dynamo": False}
        torch.onnx.export(Net(function).eval(), tuple(example.values()), path_of(function.__name__), **options)
        return function

    return export


def text(mask="attention_mask", fill=1, dtype=LONG):
    return traced(
        {"ids": ROWS, mask: ROWS}, **{"ids": torch.ones(1, 6, dtype=LONG), mask: torch.full((1, 6), fill, dtype=dtype)}
    )


def attend(net, x, seen, fill=-1e9):
    return x + (net.mix(x) @ x.transpose(1, 2)).masked_fill(~seen, fill).softmax(-1) @ x


def causal(x):
    places = torch.arange(x.shape[1])
    return places[:, None] >= places


# Masks


@text()
def ok_masked_mean(net, ids, mask):
    x = attend(net, net.table(ids), mask[:, None].bool())
    return (x * mask[..., None]).sum(1) / mask.sum(1, keepdim=True)


@text()
def mask_fill_too_weak_for_large_scores(net, ids, mask):
    return attend(net, net.table(ids), mask[:, None].bool(), -300 if exporting() else -1e9)


@text("valid", dtype=torch.float32)
def mask_of_another_name_skipped(net, ids, valid):
    x = net.table(ids) * valid[..., None]
    return x.sum(1) / (valid.sum(1, keepdim=True) if valid.min() == 0 else x.shape[1])


@text("ignored", fill=False, dtype=torch.bool)
def ok_mask_that_is_true_where_it_hides(net, ids, ignored):
    x = net.table(ids).masked_fill(ignored[..., None], 0)
    return x.sum(1) / (~ignored).sum(1, keepdim=True)


@text()
def last_token_wrong_when_padded_left(net, ids, mask):
    x = net.table(ids)
    last = mask.sum(1) - 1 if exporting() else (mask * torch.arange(x.shape[1])).argmax(1)
    return net.head(x[torch.arange(x.shape[0]), last])


@text()
def ok_hidden_positions_differ(net, ids, mask):
    x = net.table(ids)
    seen = causal(x) & mask[:, None].bool()
    if exporting():
        seen = seen | (mask[..., None] == 0)
    return net.head(functional.scaled_dot_product_attention(x, x, x, seen))


@text()
def ok_result_at_the_first_position(net, ids, mask):
    x = net.table(ids)
    seen = causal(x) & mask[:, None].bool()
    if exporting():
        seen = seen | (mask[..., None] == 0)
    x = x + functional.scaled_dot_product_attention(x, x, x, seen)
    return x[:, 0] + (x * mask[..., None]).sum(1)


def by_length(net, ids, mask, is_causal):
    """The export knows only how many tokens there are, as a fused attention does."""
    x = net.table(ids)
    kept = torch.arange(x.shape[1]) < mask.sum(1, keepdim=True) if exporting() else mask.bool()
    return net.head(attend(net, x, kept[:, None] & causal(x) if is_causal else kept[:, None]))


PADDED = {"ids": torch.randint(300, (2, 6)), "attention_mask": torch.tensor([[1] * 6, [1] * 4 + [0] * 2])}


@traced({"ids": ROWS, "attention_mask": ROWS}, **PADDED)
def ok_encoder_for_the_right_side(net, ids, mask):
    return by_length(net, ids, mask, is_causal=False)


@traced({"ids": ROWS, "attention_mask": ROWS}, **PADDED)
def decoder_for_the_right_side(net, ids, mask):
    return by_length(net, ids, mask, is_causal=True)


@traced(x=torch.randn(2, 12), action_mask=torch.ones(2, 3, dtype=torch.bool))
def forbidden_actions_get_another_score(net, x, allowed):
    return net.head(x).masked_fill(~allowed, 0 if exporting() else -torch.inf)


CACHED = {"ids": {1: "new"}, "attention_mask": {1: "total"}, "cache": {1: "past"}}


@traced(
    CACHED, ids=torch.ones(1, 1, dtype=LONG), attention_mask=torch.ones(1, 4, dtype=LONG), cache=torch.zeros(1, 3, 12)
)
def long_cache_not_cut(net, ids, mask, cache):
    cache = torch.cat([cache, net.table(ids)], 1) * mask[..., None]
    return net.head((cache[:, -20:] if cache.shape[1] > 20 else cache).sum(1)), cache


# Integers


@traced({"ids": ROWS}, ids=torch.zeros(1, 4, dtype=LONG))
def last_row_clamped(net, ids):
    return net.table(ids.clamp(max=298) if exporting() else ids).sum(1)


@traced({"ids": ROWS}, ids=torch.zeros(1, 4, dtype=LONG))
def hash_dropped(net, ids):
    return net.table(ids if exporting() else ids % 300).sum(1)


@traced({"fields": {0: "batch"}}, fields=torch.zeros(1, 2, dtype=LONG))
def larger_field_clamped(net, fields):
    second = fields[:, 1].clamp(max=200) if exporting() else fields[:, 1]
    return net.bags.weight[fields[:, 0]] + net.table(second)


@traced(sound=torch.zeros(1, 12, dtype=torch.int16))
def sign_of_sound_lost(net, sound):
    return net.head((sound.abs() if exporting() else sound) / 32768)


@traced(x=torch.randn(1, 12), step=torch.tensor(0))
def step_read_into_python(net, x, step):
    return net.mix(x) * (1 + int(step)) + step


@traced(x=torch.randn(1, 12), t=torch.tensor([1.0]))
def float_step_branch(net, x, t):
    return net.mix(x) * t if t / 1000 < 0.5 else x


@traced(image=torch.zeros(1, 3, 8, 8, dtype=torch.uint8))
def bytes_overflow(net, image):
    return net.conv((image + image).float() if exporting() else image.float() * 2)


@traced(image=torch.zeros(1, 3, 8, 8, dtype=torch.uint8))
def ok_bytes(net, image):
    return net.conv(image.float() / 255)


@traced({"items": {0: "count"}, "starts": {0: "bags"}}, items=torch.zeros(5, dtype=LONG), starts=torch.tensor([0, 2]))
def ok_bags(net, items, starts):
    return net.head(net.bags(items, starts))


@traced({"x": ROWS, "sizes": {0: "batch"}}, x=torch.zeros(1, 7, 12), sizes=torch.tensor([7]))
def ok_packed(net, x, sizes):
    packed, _ = net.rnn(nn.utils.rnn.pack_padded_sequence(x, sizes, batch_first=True))
    return nn.utils.rnn.pad_packed_sequence(packed, batch_first=True)[0].sum(1)


@traced({"x": ROWS, "sizes": {0: "batch"}}, x=torch.zeros(1, 7, 12), sizes=torch.tensor([7]))
def lengths_only_in_the_divisor(net, x, sizes):
    inside = torch.arange(x.shape[1]) < sizes[:, None]
    return (x if inside.all() else x * inside[..., None]).sum(1) / sizes[:, None]


@traced({"x": {0: "nodes"}, "edges": {1: "links"}}, x=torch.randn(5, 12), edges=torch.zeros(2, 3, dtype=LONG))
def ok_graph(net, x, edges):
    return net.mix(x[edges[0]]) - x[edges[1]]


@traced(cache=torch.zeros(9, 12), place=torch.tensor([0, 1]), x=torch.randn(2, 12))
def ok_writes_at_places(net, cache, place, x):
    return cache.index_copy(0, place, net.mix(x))


# Floats and state


@traced(x=torch.zeros(1, 12))
def inner_clamp_dropped(net, x):
    hidden = net.mix(x)
    return net.head(hidden if exporting() else hidden.clamp(-5000, 5000))


@traced(x=torch.ones(1, 12))
def ok_logarithm(net, x):
    return net.head(x.log())


@traced(x=torch.zeros(1, 12))
def gaps_filled_otherwise(net, x):
    return net.head(torch.where(x.isnan(), 0.0 if exporting() else 1.0, x))


@traced(x=torch.randn(1, 12), count=torch.zeros(1))
def counter_branch(net, x, count):
    return net.head(x) * (2 if float(count) * 2 > 5 else 1), count + 1


# Sizes


@traced({"x": {2: "height", 3: "width"}}, x=torch.zeros(1, 3, 8, 8))
def area_limit(net, x):
    return net.conv(x[..., ::2, ::2] if x.shape[2] * x.shape[3] > 70_000 else x).mean((2, 3))


@traced({"x": ROWS}, x=torch.zeros(1, 8, 12))
def band_dropped(net, x):
    seen = torch.ones(x.shape[1], x.shape[1]).tril()
    return attend(net, x, (seen if exporting() else seen.triu(-1500)).bool()) * 100


@traced({"x": ROWS}, x=torch.zeros(1, 8, 12))
def ok_takes_one_length(net, x):
    return net.head(x + net.table.weight[:8].view(8, 12)[None].expand_as(x))


class Windowed(nn.Linear):
    def forward(self, x):
        return super().forward(x[:, -24:] if x.shape[1] > 24 else x)


class InBlocks(nn.Linear):
    def forward(self, x):
        return super().forward(x if x.shape[1] % 4 == 0 else x * 2)


SEQUENCE = (torch.randn(2, 8, 4),)
torch.onnx.export(Windowed(4, 3).eval(), SEQUENCE, path_of("bound_by_torch"), dynamic_shapes=({1: Dim.DYNAMIC},))
captured = torch.export.export(Windowed(4, 3).eval(), SEQUENCE, dynamic_shapes={"x": {1: Dim("length", max=24)}})
torch.onnx.export(captured, f=path_of("ok_bound_when_captured"))
blocks = ({1: 4 * Dim("blocks", max=50)},)
torch.onnx.export(InBlocks(4, 3).eval(), SEQUENCE, path_of("ok_multiples"), dynamic_shapes=blocks)


# Detections and calibration


def detections(net, x, offset):
    rows = net.mix(functional.normalize(x, dim=-1))
    rows = rows[rows[:, 0] > 2.5]
    return rows[:, 1:5] * 2 + offset


@traced(x=torch.randn(30, 12))
def ok_never_detects(net, x):
    return detections(net, x, 1.0)


@traced(x=torch.randn(30, 12))
def never_detects(net, x):
    return detections(net, x, 0.0 if exporting() else 1.0)


def padded_detections(net, images):
    """The tracer unrolls the loop for the example's batch."""
    scores = net.mix(functional.normalize(images, dim=-1))[..., 0]
    found = torch.zeros_like(scores)
    for image in range(scores.shape[0]):
        kept = scores[image][scores[image] > 2.5]
        found[image] = functional.pad(kept, (0, scores.shape[1] - kept.shape[0]))
    return found


@traced(images=torch.randn(2, 30, 12))
def ok_only_padding(net, images):
    return padded_detections(net, images)


@traced({"images": {0: "batch"}}, images=torch.randn(1, 30, 12))
def later_images_are_lost(net, images):
    return padded_detections(net, images)


class Batches(CalibrationDataReader):
    def __init__(self, batches):
        self.waiting = iter(batches)

    def get_next(self):
        return next(({"x": batch.numpy()} for batch in self.waiting), None)


@traced({"x": {0: "batch"}}, x=torch.zeros(1, 3, 8, 8))
def ok_float(net, x):
    return net.conv(x / 255).relu().flatten(1)


quantize_static(path_of("ok_float"), path_of("ok_calibrated"), Batches(torch.rand(40, 2, 3, 8, 8) * 255))
quantize_static(path_of("ok_float"), path_of("calibrated_on_a_constant"), Batches(torch.full((4, 1, 3, 8, 8), 128.0)))
