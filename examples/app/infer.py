"""The app as it ships: numpy and onnxruntime, with no torch."""

import functools

import numpy as np
import onnxruntime

LABELS = ["red", "green", "blue"]
MEAN = np.array([0.485, 0.456, 0.406], np.float32)
STD = np.array([0.229, 0.224, 0.225], np.float32)


@functools.cache
def session(model):
    return onnxruntime.InferenceSession(model)


def classify(picture, model="colours.onnx"):
    pixels = np.array(picture.resize((32, 32)), np.float32) / 255
    image = ((pixels - MEAN) / STD).transpose(2, 0, 1)[None]
    (logits,) = session(model).run(None, {"image": image})
    scores = np.exp(logits) / np.exp(logits).sum(axis=1, keepdims=True)
    return {"label": LABELS[scores.argmax()], "score": float(scores.max())}
