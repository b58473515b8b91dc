"""The generation loop as it ships: numpy and onnxruntime, with no torch."""

import functools

import numpy as np
import onnxruntime


@functools.cache
def session(model):
    return onnxruntime.InferenceSession(model)


def generate(prompt, model="decoder.onnx"):
    text, new = list(prompt), list(prompt)
    keys = values = np.zeros((1, 0, 32), np.float32)
    for _ in range(8):
        positions = keys.shape[1] + np.arange(len(new))
        feed = {"tokens": np.array([new]), "positions": positions[None], "keys": keys, "values": values}
        logits, keys, values = session(model).run(None, feed)
        new = [int(logits[0, -1].argmax())]
        text += new
    return text
