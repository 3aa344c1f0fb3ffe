"""Estimands of how well a model does, if its output is a column of both samples.

On labelled rows each equals scikit-learn's function of the same name.
"""

from tlgee.estimands.metrics.confusion import F1, Accuracy, Precision, Recall
from tlgee.estimands.metrics.probability import Brier, Calibration, LogLoss
from tlgee.estimands.metrics.ranking import AUC, AveragePrecision
from tlgee.estimands.metrics.regression import MAE, RMSE

__all__ = [
    "AUC",
    "F1",
    "MAE",
    "RMSE",
    "Accuracy",
    "AveragePrecision",
    "Brier",
    "Calibration",
    "LogLoss",
    "Precision",
    "Recall",
]
