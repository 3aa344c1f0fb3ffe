"""Builds the core's inputs from arrays."""

import numpy as np

from tlgee import _core

NO_GROUPS = np.empty(0, np.int64)


def plan(values, levels=None):
    return _core.BinnedFeatures.plan(values, len(values), levels or [0] * values.shape[1])


def frame_of(values, levels=None):
    return _core.BinnedFeatures(values, plan(values, levels))


def task_of(loss, response, weights=None, bound=30.0):
    make = _core.divergence_loss if loss in _core.divergence_names() else _core.regression_loss
    weights = np.ones(len(response)) if weights is None else weights
    return _core.Task(make(loss), response, weights, NO_GROUPS, -bound, bound)


def fit(learner, frame, task, rows, seed=0):
    return _core.cross_fit(learner, frame, [task], np.zeros(rows, np.int64), [1], [seed])[0][0]


def predict(model, frame):
    return _core.cross_predict([model], frame, NO_GROUPS)
