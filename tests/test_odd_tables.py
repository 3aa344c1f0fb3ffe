"""Whatever the table, there is a valid answer or a TlgeeError.

Set TLGEE_EXAMPLES to try more tables than the quick default.
"""

import os
from contextlib import suppress

import numpy as np
import pandas as pd
import polars as pl
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

import tlgee

# Each makes a column, or an outcome, from standard normal values.
NUMBERS = {
    "normal": lambda z: z,
    "constant": lambda z: 0 * z + 0.1,
    "zero": lambda z: 0 * z,
    "binary": lambda z: z > 0,
    "rare": lambda z: z > 2.2,
    "whole": lambda z: np.round(z).astype(int),
    "count": lambda z: np.floor(np.exp(z)).astype(np.uint8),
    "zero-heavy": lambda z: np.maximum(z - 0.8, 0),
    "single precision": lambda z: z.astype(np.float32),
    "skewed": lambda z: np.exp(6 * z),
    "outlier": lambda z: np.where(z == z[0], 1e12, z),
    "offset": lambda z: 1e15 + z,
    "small": lambda z: 1e-30 * z,
    "large": lambda z: 1e30 * z,
    "tiny": lambda z: 1e-300 * z,
    "huge": lambda z: 1e300 * z,
}
COLUMNS = {
    **NUMBERS,
    "gaps": lambda z: np.where(z > 0.5, np.nan, z),
    "empty": lambda z: z * np.nan,
    "text": lambda z: np.array(["low", "mid", "high"])[np.digitize(z, [-1, 1])],
    "text with gaps": lambda z: np.where(z > 1, None, np.where(z > 0, "u", "v")),
    "many levels": lambda z: [f"level {value:.1f}" for value in z],
    "dates": lambda z: np.datetime64("2020-01-01", "ms") + (1e9 * z).astype("timedelta64[ms]"),
}
ESTIMANDS = {
    "mean": tlgee.Mean(),
    "mean where": tlgee.Mean(of=lambda X, y: y > 0, where=lambda X, y: y < 1),
    "variance": tlgee.Variance(),
    "quantiles": tlgee.Quantile([0.02, 0.5, 0.9]),
    "cdf": tlgee.Cdf([0, 1]),
    "ols": tlgee.OLS([0]),
    "logistic": tlgee.GLM([0], "binomial"),
    "poisson": tlgee.GLM([0], "poisson"),
    "gamma": tlgee.GLM([0], "gamma"),
    "quantile regression": tlgee.QuantileRegression([0], 0.3),
    "iv": tlgee.IV([0], [0, 1]),
    "custom mean": tlgee.Moment(lambda X, y, t: y - t, 0),
    "custom median": tlgee.Moment(lambda X, y, t: (y <= t) - 0.5, 0),
    "list": [tlgee.Mean(), tlgee.Quantile(0.5), tlgee.OLS([])],
}
SIZES = st.sampled_from([60, 150, 25, 11, 6, 2])


def check(result):
    answered = np.array([name not in result.notes for name in result.names])
    assert np.isfinite(result.params).tolist() == answered.tolist()
    params, summary = result.params[answered], result.summary()
    for ends in (result.conf_int(), result.conf_int(simultaneous=True)):
        low, high = ends[answered].T
        assert np.all((low <= params) & (params <= high))
    errors = result.bse[answered]
    assert not np.isinf(errors).any()
    assert not np.isnan(errors).any() or "no standard error" in summary
    assert 0 <= result.test(np.where(answered, 0.5, np.nan)).pvalue <= 1


@settings(
    max_examples=int(os.environ.get("TLGEE_EXAMPLES", 150)),
    derandomize=True,
    database=None,
    deadline=None,
    suppress_health_check=list(HealthCheck),
)
@given(
    columns=st.lists(st.sampled_from(list(COLUMNS)), min_size=1, max_size=3),
    outcome=st.sampled_from(list(NUMBERS)),
    estimand=st.sampled_from(list(ESTIMANDS)),
    method=st.sampled_from(["drw-mi", "drw-mi", "source", "drw", "mi"]),
    extra=st.sampled_from(["", "", "weights", "clusters", "by", "polars", "one fold", "kappa"]),
    sizes=st.tuples(SIZES, SIZES),
    seed=st.integers(0, 1000),
)
def test_a_valid_answer_or_a_clear_error(columns, outcome, estimand, method, extra, sizes, seed):
    rng, n = np.random.default_rng(seed), sizes[0]
    normals = rng.standard_normal((len(columns), sum(sizes)))
    table = pd.DataFrame({f"c{k}": COLUMNS[kind](normals[k]) for k, kind in enumerate(columns)})
    table = pl.from_pandas(table) if extra == "polars" else table
    y = NUMBERS[outcome](0.6 * normals[0, :n] + 0.8 * rng.standard_normal(n))
    options = {
        "weights": tuple(rng.exponential(size=k) ** 3 * (rng.random(k) < 0.8) for k in sizes),
        "clusters": tuple(rng.integers(0, 8, k) for k in sizes),
    }
    transfer = tlgee.Transfer(
        n_folds=1 if extra == "one fold" else 5, kappa=2 if extra == "kappa" else None
    )
    with suppress(tlgee.TlgeeError):
        transfer.fit(table[:n], y, table[n:], **{key: options[key] for key in {extra} & {*options}})
        by = f"c{len(columns) - 1}" if extra == "by" else None
        check(transfer.estimate(ESTIMANDS[estimand], method, by=by, n_boot=3))
