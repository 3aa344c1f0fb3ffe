"""Monte-Carlo studies of the estimators, on one core or a cluster."""

from tlgee.studies.simulation.run import load, simulate
from tlgee.studies.simulation.study import Study

__all__ = ["Study", "load", "simulate"]
