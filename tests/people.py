"""A made-up survey whose population is large enough to stand for the truth."""

from functools import cache

import numpy as np
import pandas as pd

COVARIATES = ["age", "sex", "school"]


@cache
def everyone():
    rng, size = np.random.default_rng(0), 200_000
    age, sex, school = rng.integers(0, [10, 2, 3], (size, 3)).T
    smokes = rng.logistic(size=size) < 2.5 - 0.5 * age
    liking = np.column_stack([0.2 * age - 1, school - 1, sex - 0.5]) + rng.gumbel(size=(size, 3))
    return pd.DataFrame(
        {
            "age": age,
            "sex": np.array(["F", "M"])[sex],
            "school": school,
            "income": np.exp(0.3 * school + 0.08 * age + 0.4 * rng.normal(size=size)),
            "smokes": smokes,
            "party": pd.Categorical.from_codes(liking.argmax(axis=1), ["red", "green", "blue"]),
            "packs": np.where(smokes, age + rng.normal(size=size), np.nan),
        }
    )


def chance(X):
    return 0.1 + 0.05 * X["age"] + 0.2 * X["school"]


def samples(size=2000, seed=0):
    """Volunteers, and a simple random sample."""
    people, rng = everyone(), np.random.default_rng(seed)
    shares = (chance(people) / chance(people).sum()).to_numpy()
    rows = rng.choice(len(people), size, p=shares), rng.choice(len(people), size)
    return tuple(people.iloc[own].reset_index(drop=True) for own in rows)


def assert_near(result, truth, errors=3):
    assert np.all(np.abs(result.params - truth) <= errors * result.bse), (result.params, truth)
