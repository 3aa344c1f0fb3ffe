"""A shift with known nuisances, and one of each kind of learner."""

import numpy as np
from lightgbm import LGBMClassifier, LGBMRegressor
from sklearn.linear_model import LinearRegression, LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import tlgee
from tlgee import Network, Sieve

SHIFT = 0.6  # of the first covariate, and so the target's mean and median of y
SMALL_TREES = {"n_estimators": 25, "num_leaves": 4, "verbose": -1, "n_jobs": 1}


def shifted(rows, seed=0):
    rng = np.random.default_rng(seed)
    source, target = rng.normal(size=(rows, 2)), rng.normal([SHIFT, 0], 1, (rows, 2))
    return source, rng.normal(source[:, 0], 0.5), target


def true_ratio(X):
    return np.exp(SHIFT * X[:, 0] - SHIFT**2 / 2)


def true_sampler(X, size, rng):
    return rng.normal(X[:, :1], 0.5, (len(X), size))


class GaussianRatio:
    """A user's own ratio, for normal samples with unit variances."""

    def fit(self, X_source, X_target):
        self.source, self.target = X_source.mean(axis=0), X_target.mean(axis=0)

    def predict(self, X):
        return np.exp((X - (self.source + self.target) / 2) @ (self.target - self.source))


class ResidualImputer:
    """A user's own imputer: a line, and its residuals."""

    def fit(self, X, y):
        self.line = LinearRegression().fit(X, y)
        self.residuals = y - self.line.predict(X)

    def sample(self, X, size, rng):
        return self.line.predict(X)[:, None] + rng.choice(self.residuals, (len(X), size))


RATIOS = {
    "default": None,
    "sieve": tlgee.DivergenceRatio(Sieve()),
    "network": tlgee.DivergenceRatio(Network(16, 1)),
    "pipeline": tlgee.ClassifierRatio(make_pipeline(StandardScaler(), LogisticRegression())),
    "lightgbm": tlgee.ClassifierRatio(LGBMClassifier(**SMALL_TREES)),
    "own": GaussianRatio(),
}
IMPUTERS = {
    "default": None,
    "sieve": tlgee.DensityRatioImputer(Sieve("test")),
    "network": tlgee.DensityRatioImputer(Network(16, 1)),
    "kernel": tlgee.KernelImputer(),
    "linear": tlgee.ModelImputer(LinearRegression()),
    "lightgbm": tlgee.ModelImputer(LGBMRegressor(**SMALL_TREES)),
    "own": ResidualImputer(),
}
LEARNERS = {
    **{f"ratio={name}": {"ratio": ratio} for name, ratio in RATIOS.items()},
    **{f"imputer={name}": {"imputer": each} for name, each in IMPUTERS.items() if each},
}
