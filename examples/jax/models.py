"""A Flax module and a function. One of them does not survive its export."""

import jax
import jax.numpy as jnp
from flax import nnx


class Classifier(nnx.Module):
    def __init__(self, rngs):
        self.first = nnx.Conv(3, 8, (3, 3), rngs=rngs)
        self.norm = nnx.BatchNorm(8, rngs=rngs)
        self.second = nnx.Conv(8, 8, (3, 3), rngs=rngs)
        self.scale = nnx.LayerNorm(8, rngs=rngs)
        self.head = nnx.Linear(8, 4, rngs=rngs)

    def __call__(self, image):
        x = nnx.relu(self.norm(self.first(image)))
        x = self.scale(x + self.second(x))
        return self.head(x.mean(axis=(1, 2)))


def classifier():
    return Classifier(nnx.Rngs(0))


def thumbnail():
    def shrink(image):
        x = jnp.exp(image)
        x = jax.image.resize(x, (4, 7), "nearest", antialias=False)
        return jnp.sqrt(x)

    return shrink
