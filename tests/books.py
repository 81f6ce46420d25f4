"""A small book of loans."""

import numpy as np
import pandas as pd
from parties import normal
from scipy import special


def book(rows=8000, seed=0, base=-1.8):
    """A bank with the feature `a`, and `c`, which it lacks."""
    z, rng = normal("a c", rows, seed), np.random.default_rng(seed)
    bank = {"id": range(rows), "a": z["a"], "part": np.where(rng.random(rows) < 0.4, "test", "x")}
    y = rng.random(rows) < special.expit(base + 0.8 * z["a"] + 0.8 * z["c"])
    return pd.DataFrame(bank).assign(y=y), z["c"], rng
