"""A custom moment with more equations than parameters, on simulated counts.

If the target's counts are Poisson with log mean θ₀ + θ₁x, their variance equals their mean. That
adds two equations to the regression's own two, and the over-identification test checks them.

Usage: python examples/overidentified.py
"""

import numpy as np
import pandas as pd
from numpy.typing import NDArray

import tlgee

Floats = NDArray[np.float64]

ROWS = 3000
TRUTH = (0.5, 0.4)


def poisson_moments(X: pd.DataFrame, y: Floats, theta: Floats) -> Floats:
    x = X["x"].to_numpy()
    error = y - np.exp(theta[0] + theta[1] * x)
    excess_variance = error**2 - y
    return np.column_stack([error, x * error, excess_variance, x * excess_variance])


def main() -> None:
    rng = np.random.default_rng(0)
    source, target = (pd.DataFrame({"x": rng.normal(centre, 1, ROWS)}) for centre in (0, 0.5))
    mean = np.exp(TRUTH[0] + TRUTH[1] * source["x"])
    outcomes = {
        "Poisson counts": rng.poisson(mean),
        "Overdispersed counts": rng.poisson(mean * rng.gamma(5, 1 / 5, ROWS)),
    }
    moment = tlgee.Moment(poisson_moments, start=[0, 0], names=["Intercept", "x"])
    for title, y in outcomes.items():
        result = tlgee.Transfer().fit(source, y, target).estimate(moment)
        test = result.overid_test()
        print(f"{title}, with true coefficients {TRUTH}\n{result.summary()}")
        print(f"Over-identification: {test.statistic:.1f} on {test.df} df, p = {test.pvalue:.2g}\n")


if __name__ == "__main__":
    main()
