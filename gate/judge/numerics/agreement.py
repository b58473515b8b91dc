"""The built-in task metrics. Each takes two arrays of one shape, and gives None where they hold nothing to count."""

from collections.abc import Callable

import numpy as np

IMAGE_RANK = 4  # from here on, classes are on the second axis, as in a segmentation


def top1(got: np.ndarray, want: np.ndarray) -> float | None:
    """Labels are compared as they are. A tie in the file's scores goes to the first, as its user's argmax would."""
    if not want.size:
        return None
    if want.dtype.kind in "Oiub":
        return float(np.mean(got == want))
    axis = 1 if want.ndim >= IMAGE_RANK else -1
    if not want.ndim or want.shape[axis] < 2:
        raise ValueError(f"it has the shape {list(want.shape)}, with no classes to choose among")
    picked = np.take_along_axis(want, got.argmax(axis, keepdims=True), axis)
    return float(np.mean(picked == want.max(axis, keepdims=True)))


def cosine(got: np.ndarray, want: np.ndarray) -> float | None:
    """The mean over vectors: the last axis, or for images each item of the batch."""
    if not want.size:
        return None
    if want.dtype.kind == "O":
        raise ValueError("it holds strings")
    length = want.size
    if want.ndim >= IMAGE_RANK:
        length //= len(want)
    elif want.ndim and want.shape[-1] > 1:
        length = want.shape[-1]
    ours, theirs = (each.astype(np.float64).reshape(-1, length) for each in (got, want))
    norms = np.linalg.norm(ours, axis=1) * np.linalg.norm(theirs, axis=1)
    with np.errstate(all="ignore"):
        cosines = np.where(norms == 0, 0, (ours * theirs).sum(axis=1) / norms)
    return float(np.where((ours == theirs).all(axis=1), 1, cosines).mean())


BY_NAME: dict[str, Callable[[np.ndarray, np.ndarray], float | None]] = {"top1": top1, "cosine": cosine}
