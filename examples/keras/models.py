"""Two Keras models. One of them does not survive its export."""

import keras
from keras import layers


def classifier():
    image = keras.Input((16, 16, 3), name="image")
    x = layers.Conv2D(8, 3, padding="same", use_bias=False)(image)
    x = layers.BatchNormalization()(x)
    skip = layers.ReLU()(x)
    x = skip + layers.DepthwiseConv2D(3, padding="same")(skip)
    x = layers.MaxPooling2D()(x)
    x = layers.GlobalAveragePooling2D()(x)
    return keras.Model(image, layers.Dense(4, activation="softmax")(x))


def projection():
    return keras.Sequential(
        [
            keras.Input((6,)),
            layers.Dense(12),
            layers.Activation("gelu"),
            layers.Dense(3),
        ]
    )
