"""A made-up study in which every person's outcome is known under each arm."""

import numpy as np
import pandas as pd
from scipy.special import expit

COVARIATES = ["age", "stage", "sex"]


def people(rng, size, shift=0.0):
    age, stage = rng.normal([shift, 0], 1, (size, 2)).T
    return pd.DataFrame({"age": age, "stage": stage, "sex": rng.choice(["F", "M"], size)})


def mean_under(arm, X):
    return np.asarray(X["age"] + 0.5 * X["stage"] + arm * (1 + 0.5 * X["age"]))


def study(size=1500, seed=0, confounding=0.7, arms=2):
    """Return the source with its column z, the outcomes, and a target that is older by 0.4."""
    rng = np.random.default_rng(seed)
    source = people(rng, size)
    treated = rng.random(size) < expit(confounding * (source["age"] + source["stage"]))
    source["z"] = treated * rng.integers(1, arms, size)
    return source, mean_under(source["z"], source) + rng.normal(size=size), people(rng, size, 0.4)


def assert_holds(result, truth):
    low, high = result.conf_int(0.002).T
    assert np.all((low <= truth) & (truth <= high)), (low, truth, high)
