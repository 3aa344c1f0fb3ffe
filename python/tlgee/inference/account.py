"""Works out how much each correction did to each combination of a result's parameters."""

from collections.abc import Hashable, Iterator
from itertools import pairwise
from math import hypot

import numpy as np

from tlgee._rules import Rule
from tlgee._typing import Floats
from tlgee.data.names import listing
from tlgee.inference.analysis import Analysis
from tlgee.inference.calibration import quotient
from tlgee.inference.contrasts import Contrast, Contrasts, pick, values_of
from tlgee.inference.corrections import Correction
from tlgee.inference.reference import Reference
from tlgee.inference.serial import describe_sides

_ROUNDING_TOLERANCE = 1e-9


def account(analysis: Analysis, contrasts: Contrasts, alpha: float) -> list[list[Correction]]:
    """Return the corrections of each contrast. None may involve a parameter that is NaN."""
    found: list[list[Correction]] = [[] for _ in contrasts]
    if not len(contrasts):
        return found
    for stage in (_auxiliary, _ratio, _variance, _events, _range):
        for k, correction in stage(analysis, contrasts, alpha):
            if (
                correction.shift
                or not abs(correction.factor - 1) < _ROUNDING_TOLERANCE
                or stage is _auxiliary
            ):
                found[k].append(correction)
    return found


_Found = Iterator[tuple[int, Correction]]


def _auxiliary(analysis: Analysis, contrasts: Contrasts, alpha: float) -> _Found:
    for k, contrast in enumerate(contrasts):
        names = dict.fromkeys(n for j, _ in contrast for n in analysis.get_columns(j).auxiliary)
        if not names:
            continue
        before, after = analysis.auxiliary_effects
        shift = float(np.nan_to_num(values_of([contrast], after[0] - before[0])[0]))
        sizes = [
            hypot(*(coefficient * errors[j] for j, coefficient in contrast))
            for _, errors in (after, before)
        ]
        factor = quotient(*sizes) if np.isfinite(sizes).all() else np.nan
        yield k, Correction(Rule.AUXILIARY_COVARIATES, shift, factor, listing(tuple(names)))


def _ratio(analysis: Analysis, contrasts: Contrasts, alpha: float) -> _Found:
    """To first order. The parts of a contrast are taken as independent."""
    totals: dict[str, Floats] = {
        rule: np.zeros((2, len(contrasts)))
        for rule in ("", Rule.RATIO_CALIBRATION, Rule.RESIDUAL_MODEL, Rule.BALANCE)
    }
    for share in analysis.inference.shares(contrasts):
        effects = {rule: sums for rule, *sums in share.answer.ratio_effects(share.coefficients)}
        latest = effects.get("", [])
        for rule, total in totals.items() if effects else []:
            latest = effects.get(rule, latest)
            total[:, share.used] += latest
    for earlier, rule in pairwise(totals):
        (sums, squares), (old_sums, old_squares) = totals[rule], totals[earlier]
        for k in np.flatnonzero(old_squares > 0).tolist():
            shift = float(sums[k] - old_sums[k])
            shift *= abs(shift) > _ROUNDING_TOLERANCE * squares[k] ** 0.5
            factor = quotient(squares[k], old_squares[k]) ** 0.5
            if (
                rule == Rule.RESIDUAL_MODEL
                and factor != 1
                and (columns := _shared_structure(analysis, contrasts[k]))
            ):
                own = analysis.inference.calibrations([contrasts[k]])[0]
                factor *= quotient(own.with_undetected_bias, own.with_nuisance_variance) ** 0.5
                yield k, Correction(rule, shift, factor, f"in {listing(columns, 6)}")
            else:
                yield k, Correction(rule, shift, factor)


def _shared_structure(analysis: Analysis, contrast: Contrast) -> list[Hashable]:
    found = (share.answer.scorer.second_order for share in analysis.inference.shares([contrast]))
    return list(dict.fromkeys(name for each in found if each for name in each.columns))


def _variance(analysis: Analysis, contrasts: Contrasts, alpha: float) -> _Found:
    normal = Reference().critical(alpha)
    design = Rule.SCOPE if analysis.recipe.scoring.in_hand else Rule.SAMPLING_DESIGN
    for k, each in enumerate(analysis.inference.calibrations(contrasts)):
        yield k, Correction(Rule.LEVERAGE, factor=quotient(each.with_leverage, each.plain) ** 0.5)
        factor = quotient(each.with_design, each.with_leverage) ** 0.5
        yield k, Correction(design, factor=factor)
        factor = quotient(each.with_serial, each.with_design) ** 0.5
        yield k, Correction(Rule.SERIAL_CORRELATION, 0, factor, describe_sides(each.serial_sides))
        factor = quotient(each.with_nuisance_variance, each.with_serial) ** 0.5
        yield k, Correction(Rule.NUISANCE_VARIANCE, factor=factor)
        if each.total > each.with_undetected_bias:
            factor = quotient(each.total, each.with_undetected_bias) ** 0.5
            yield k, Correction(Rule.EXTRAPOLATION, 0, factor, _places(analysis, contrasts[k]))
        factor = (each.reference.critical(alpha) / normal) ** 0.5
        yield (
            k,
            Correction(
                Rule.DEGREES_OF_FREEDOM, factor=factor, detail=f"{each.df:.3g} degrees of freedom"
            ),
        )


def _places(analysis: Analysis, contrast: Contrast) -> str:
    parts = [
        share.support.unsupported_part(share.directions()[:, 0])
        for share in analysis.inference.shares([contrast])
        if share.support is not None and share.support.unsupported is not None
    ]
    part = max(parts, key=lambda each: each.share)
    return f"{part.share:.1%} of it lies {part.place}" if part.share else f"rows {part.place}"


def _events(analysis: Analysis, contrasts: Contrasts, alpha: float) -> _Found:
    limits = [analysis.limits(row) for row in contrasts]
    sparse = [k for k, each in enumerate(limits) if each]
    if not sparse:
        return
    before = analysis.inference.intervals(pick(contrasts, sparse), alpha, False, False)
    after = analysis.widened(pick(contrasts, sparse), before, alpha)
    for k, narrow, wide in zip(sparse, before, after, strict=True):
        if (wide != narrow).any():
            events = min(each.events for each in limits[k])
            factor = quotient(np.ptp(wide), np.ptp(narrow)) if np.isfinite(wide).all() else np.inf
            yield (
                k,
                Correction(
                    Rule.RARE_EVENTS, factor=factor, detail=f"{events:.2g} effective events"
                ),
            )


def _range(analysis: Analysis, contrasts: Contrasts, alpha: float) -> _Found:
    raw = analysis.inference.params
    for k, shift in enumerate(values_of(contrasts, analysis.params - raw)):
        yield k, Correction(Rule.RANGE, float(shift))
