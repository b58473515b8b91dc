"""One small builder for each operator. A Relay function declares its inputs, so the config need not."""

import tvm
from tvm import relay


def module(result):
    return tvm.IRModule.from_expr(relay.Function(relay.analysis.free_vars(result), result)), {}


def layout_transform(target, dtype):
    data = relay.var("data", shape=(2, 8, 4, 6), dtype=dtype)
    return module(relay.layout_transform(data, "NCHW", target))


def clip(low, high, dtype):
    data = relay.var("data", shape=(2, 8, 4, 6), dtype=dtype)
    return module(relay.clip(data, low, high))


def expand_dims(batch, axis, count):
    data = relay.var("data", shape=(batch, 3, 4))
    return module(relay.expand_dims(data, axis, count))
