"""Reads and checks the two samples, and splits their rows into folds."""

from tlgee.data.covariates import Covariate, Covariates
from tlgee.data.folds import assign_folds
from tlgee.data.reading import read_samples, retargeted
from tlgee.data.samples import Samples
from tlgee.data.table import Table, read_table

__all__ = [
    "Covariate",
    "Covariates",
    "Samples",
    "Table",
    "assign_folds",
    "read_samples",
    "read_table",
    "retargeted",
]
