"""Runs one call of ``estimate``."""

from contextlib import suppress
from dataclasses import replace

import numpy as np

from tlgee import _core
from tlgee._typing import Floats
from tlgee.errors import TlgeeError
from tlgee.inference.analysis import Analysis, Recipe
from tlgee.nuisance.nuisances import Nuisances


def analyse(recipe: Recipe) -> Analysis:
    if recipe.labels is not None and recipe.method == "drw-mi":
        recipe = replace(recipe, controls=_compute_controls(recipe, recipe.labels.given))
    analysis = Analysis(recipe)
    analysis.check_auxiliary_columns()
    analysis.require_an_answer()
    return analysis


def _compute_controls(recipe: Recipe, source_fit: Nuisances) -> dict[str, Floats]:
    """Return each parameter's influence under imputation alone, if the source can give one."""
    outcomes = recipe.outcomes and source_fit.samples.outcomes.pick(
        [outcome.name for outcome in recipe.outcomes]
    )
    recipe = replace(
        recipe, nuisances=source_fit, method="mi", outcomes=outcomes, scope="population"
    )
    controls: dict[str, Floats] = {}
    with suppress(TlgeeError):
        analysis = Analysis(recipe)
        for answer in analysis.answers:
            estimate = answer.estimate
            influence = _core.multiply(
                estimate.system.equation.scores(estimate.working), estimate.gain
            )
            influence = np.nan_to_num(influence / (np.abs(influence).max(axis=0) + 1e-300))
            controls.update(zip(analysis.names[answer.span], influence.T, strict=True))
    return controls
