"""Write a small, made-up click table as Parquet: `python examples/make_clicks.py PATH [SEED]`."""

import sys
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

ROWS, FEATURES_PER_ROW, VOCABULARY = 20_000, 12, 1_000


def make_clicks(seed: int = 0) -> pa.Table:
    """Each feature has a hidden weight that moves the odds of a click, so a model can learn."""
    random = np.random.default_rng(seed)
    weights = np.random.default_rng(0).normal(size=VOCABULARY)
    index = random.integers(VOCABULARY, size=(ROWS, FEATURES_PER_ROW))
    value = random.random(index.shape, np.float32)
    log_odds = (weights[index] * value).sum(axis=1) - 1.5
    return pa.table(
        {
            "user_id": random.integers(5_000, size=ROWS),
            "label": (random.logistic(size=ROWS) < log_odds).astype(np.int32),
            "index": list(index),
            "value": list(value),
        }
    )


if __name__ == "__main__":
    path = Path(sys.argv[1])
    path.parent.mkdir(parents=True, exist_ok=True)
    pq.write_table(make_clicks(*map(int, sys.argv[2:])), path)
