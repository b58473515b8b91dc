"""Pictures of one coloured square on noise. A real project would have files, and `cases: data/val/*.png`."""

import numpy as np
from PIL import Image

LABELS = ["red", "green", "blue"]


def draw(count, seed):
    generator = np.random.default_rng(seed)
    labels = generator.integers(len(LABELS), size=count)
    pictures = generator.integers(0, 160, (count, 48, 48, 3), np.uint8)
    for picture, label in zip(pictures, labels, strict=True):
        top, left = generator.integers(0, 24, 2)
        picture[top : top + 24, left : left + 24, label] += 90
    return [Image.fromarray(picture) for picture in pictures], labels


def validation():
    return draw(24, seed=1)[0]
