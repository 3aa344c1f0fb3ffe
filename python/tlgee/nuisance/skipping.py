"""Factors by which those who answered a question stand in for like rows that skipped it."""

from dataclasses import replace

import numpy as np

from tlgee._typing import Bools, Floats
from tlgee.data.limits import MIN_SOURCE_ROWS
from tlgee.data.outcomes import Outcome
from tlgee.nuisance.imputer import Imputer
from tlgee.nuisance.split import Split

# Response propensities are truncated here, so that no respondent represents over 50 rows.
MIN_RESPONSE_RATE = 0.02


def skipping_factors(split: Split, outcome: Outcome, ratio_is_refitted: bool) -> Floats | None:
    """A ratio that is fitted to those who answered needs none, if everyone was asked."""
    labelled, reached, factors = split.samples.labelled, outcome.answered, None
    if outcome.asked is not None and (labelled & outcome.asked & ~reached).any():
        factors = 1 / _response_rates(split, reached, labelled & outcome.asked)
        reached = reached | outcome.asked
    if not ratio_is_refitted and (labelled & ~reached).any():
        factors = (1 if factors is None else factors) / _response_rates(split, reached, labelled)
    return factors


def _response_rates(split: Split, answered: Bools, asked: Bools) -> Floats:
    """Each row's held-out chance of answering if it was asked, and otherwise 1."""
    samples = split.samples.about(Outcome(None, np.where(asked, answered, np.nan)))
    rates: Floats = np.full(samples.n, np.average(samples.y, weights=samples.weights[: samples.n]))
    if np.bincount(answered[asked], minlength=2).min() >= MIN_SOURCE_ROWS:
        split = replace(split, samples=samples)
        rates = Imputer().fit_adjusted_mean(split, adjusts=True).mean(split)[: samples.n]
    return np.where(asked, np.maximum(rates, MIN_RESPONSE_RATE), 1)
