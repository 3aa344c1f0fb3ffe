"""How the same jobs are done with other libraries. Each returns (estimate, low, high)."""

import warnings

import numpy as np
import pandas as pd
from doubleml import DoubleMLData, DoubleMLIRM
from lightgbm import LGBMClassifier, LGBMRegressor
from ppi_py import ppi_mean_ci, ppi_quantile_ci
from sklearn.model_selection import KFold, StratifiedKFold

warnings.filterwarnings("ignore", module="doubleml|sklearn")


def _boosters(threads):
    options = {"verbose": -1, "n_jobs": threads, "random_state": 0}
    return LGBMRegressor(**options), LGBMClassifier(**options)


def _stacked(X_source, X_target):
    return np.vstack([X_source, X_target]), np.repeat([0, 1], [len(X_source), len(X_target)])


def doubleml_mean(X_source, y, X_target, threads=1):
    """With the target as the treated and y = 0 there, the effect on them is minus the mean."""
    X, in_target = _stacked(X_source, X_target)
    data = DoubleMLData.from_arrays(X, np.concatenate([y, np.zeros(len(X_target))]), in_target)
    model = DoubleMLIRM(data, *_boosters(threads), score="ATTE", draw_sample_splitting=False)
    folds = StratifiedKFold(5, shuffle=True, random_state=0).split(X, in_target)
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        low, high = model.set_sample_splitting(list(folds)).fit().confint().to_numpy()[0]
    return -model.coef[0], -high, -low


def doubleml_on_treated(X, treated, y, threads=1):
    data = DoubleMLData.from_arrays(X, y, treated.astype(int))
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        return DoubleMLIRM(data, *_boosters(threads), score="ATTE").fit().confint()


def as_numbers(X_source, y, X_target):
    """Arrays, with a code for each level and a low value for each gap, as DoubleML needs."""
    X = pd.concat([pd.DataFrame(X_source), pd.DataFrame(X_target)], ignore_index=True)
    for name in X.select_dtypes(exclude=["number", "bool"]):
        X[name] = X[name].factorize()[0]
    X = X.astype(float).fillna(-1e6).to_numpy()
    return X[: len(X_source)], np.asarray(y, float), X[len(X_source) :]


def _cross_fitted(X_source, y, X_target, threads):
    """Return held-out predictions on both samples, and the classifier's odds on the source."""
    regressor, classifier = _boosters(threads)
    (X, in_target), n = _stacked(X_source, X_target), len(y)
    predictions, chances = np.empty(len(X)), np.empty(len(X))
    for train, held in KFold(5, shuffle=True, random_state=0).split(X):
        labelled = train[train < n]
        predictions[held] = regressor.fit(X[labelled], y[labelled]).predict(X[held])
        chances[held] = classifier.fit(X[train], in_target[train]).predict_proba(X[held])[:, 1]
    return predictions[:n], predictions[n:], chances[:n] / (1 - chances[:n])


def ppi_mean(X_source, y, X_target, threads=1):
    source, target, odds = _cross_fitted(X_source, y, X_target, threads)
    low, high = np.ravel(ppi_mean_ci(y, source, target, alpha=0.05, lam=1, w=odds))
    return (low + high) / 2, low, high


def ppi_median(X_source, y, X_target, threads=1):
    source, target, odds = _cross_fitted(X_source, y, X_target, threads)
    low, high = ppi_quantile_ci(y, source, target, 0.5, alpha=0.05, w=odds)
    return (low + high) / 2, low, high
