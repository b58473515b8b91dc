"""One small builder for each operator. The config sweeps their arguments."""

import mxnet as mx
import numpy as np

data = mx.sym.var("data")


def with_weights(symbol, shape):
    """The symbol, with random values for every variable but `data`."""
    shapes = zip(symbol.list_arguments(), symbol.infer_shape(data=tuple(shape))[0], strict=True)
    return symbol, {name: mx.nd.array(np.random.uniform(-0.5, 0.5, size)) for name, size in shapes if name != "data"}


def deconvolution(stride, pad, groups, no_bias):
    bias = {} if no_bias == "default" else {"no_bias": no_bias}
    shape = {"kernel": (3, 3), "stride": (stride, stride), "pad": (pad, pad), "num_filter": 4, "num_group": groups}
    return with_weights(mx.sym.Deconvolution(data, **shape, **bias), (2, 4, 7, 9))


def crop(offset, center):
    return mx.sym.Crop(data, h_w=(3, 4), offset=tuple(offset), center_crop=center), {}


def pooling(kind, stride, pad, convention):
    strides = {} if stride == "default" else {"stride": (stride, stride)}
    window = {"kernel": (3, 3), "pad": (pad, pad), "pooling_convention": convention, **strides}
    return mx.sym.Pooling(data, pool_type=kind, **window), {}


def tile(reps):
    return mx.sym.tile(data, reps=tuple(reps)), {}


def broadcast_to(shape):
    return mx.sym.broadcast_to(data, shape=tuple(shape)), {}


def bilinear_resize(height, width, align_corners):
    return mx.sym.contrib.BilinearResize2D(data, height=height, width=width, align_corners=align_corners), {}


def adaptive_pooling(size):
    return mx.sym.contrib.AdaptiveAvgPooling2D(data, output_size=size), {}


def rnn(mode, layers, bidirectional):
    cell = {"mode": mode, "num_layers": layers, "bidirectional": bidirectional, "state_size": 4}
    return with_weights(mx.sym.RNN(data, **cell, state_outputs=True), (5, 2, 6))
