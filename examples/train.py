"""Train logistic regression on exported label / index / value rows.

make demo && python examples/train.py out/demo
"""

import sys
from typing import Any

import keras

import pyspark_tfrecords as tfr

VOCABULARY = 1_000  # `tfrecords describe` shows how many rows the embedding needs


def build_model() -> Any:
    index = keras.Input((None,), dtype="int64", name="index")
    value = keras.Input((None,), name="value")
    weights = keras.layers.Embedding(VOCABULARY, 1, embeddings_initializer="zeros")(index)
    # Padding has the value 0, so it adds nothing.
    logit = keras.ops.sum(weights * value[..., None], axis=1)
    model = keras.Model(
        {"index": index, "value": value}, keras.layers.Dense(1, kernel_initializer="ones")(logit)
    )
    model.compile(keras.optimizers.Adam(0.02), keras.losses.BinaryCrossentropy(from_logits=True))
    return model


def train(path: str, **options: Any) -> list[float]:
    dataset = tfr.load(
        path,
        256,
        features=["index", "value"],
        label="label",
        lists="padded",
        shuffle=True,
        seed=1,
        **options,
    )
    return list(build_model().fit(dataset, epochs=3, verbose=2, shuffle=False).history["loss"])


if __name__ == "__main__":
    train(sys.argv[1])
