"""Imputers that draw Y themselves: a known sampler, or a model of the user's own."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any, cast

import numpy as np

from tlgee import _arguments, _core
from tlgee._arguments import as_floats
from tlgee._runtime import counted
from tlgee._typing import Floats, Ints
from tlgee._watch import Watch
from tlgee.data import Samples, Table
from tlgee.errors import InputError
from tlgee.nuisance.imputer import Imputer
from tlgee.nuisance.law import STRATIFIED_NODES, ConditionalLaw, OutcomeModels
from tlgee.nuisance.split import Split

Sampler = Callable[[Any, int, "np.random.Generator"], Any]

_BLOCK_DRAWS = 2**19
_DEFAULT_DRAWS = 2**24  # over all rows, when kappa is not given
_KEPT_DRAWS = 2**22
_WATCHED_ROWS = 256


class DrawingImputer(Imputer):
    """Its one model is a ``Samplers``."""

    has_adjustable_mean = False

    def law_at(self, models: OutcomeModels, split: Split, kappa: int | None) -> ConditionalLaw:
        return _SampledLaw(models, split, kappa)

    @property
    def takes_any_columns(self) -> bool:
        return False


class SamplerImputer(DrawingImputer):
    """A law of Y given X that is known.

    ``function(X, size, rng)`` returns ``size`` draws for each of X's k rows, as k × size. It gets
    the rows a block at a time, and must take its randomness from ``rng``.
    """

    learned = False

    def __init__(self, function: Sampler) -> None:
        self.function = _arguments.function(function, "SamplerImputer's function")
        self._watch: Watch | None = None

    def snapshot(self, samples: Samples) -> Imputer:
        own, some = SamplerImputer(self.function), np.arange(min(samples.n, _WATCHED_ROWS))
        trial = partial(_trial_draws, self.function, samples.source.take(some))
        own._watch = Watch("SamplerImputer's function", trial)
        return own

    def fit_mean(self, split: Split) -> Samplers:
        return Samplers([self.function], covariates_only=False, watch=self._watch)


def _trial_draws(sampler: Sampler, table: Table) -> Floats:
    return _draw(sampler, table, 2, np.random.default_rng(0))


@dataclass(frozen=True, eq=False)
class Samplers:
    """One sampler for all rows, or one for each fold."""

    samplers: list[Sampler]
    covariates_only: bool
    watch: Watch | None = None

    def blocks(self, split: Split, size: int, skip: int = 0) -> Iterator[tuple[Ints, Floats]]:
        """Yield the pooled rows from ``skip`` on, with their draws. Each call replays them."""
        samples, step = split.samples, max(1, _BLOCK_DRAWS // size)
        if self.watch is not None:
            self.watch.require_unchanged()
        work = []
        for first, table in [(0, samples.source), (samples.n, samples.target)]:
            if self.covariates_only:
                table = table.select(samples.covariates.names)
            folds = split.folds[first : first + len(table)] % len(self.samplers)
            for fold, sampler in enumerate(self.samplers if first >= skip else []):
                rows = np.flatnonzero(folds == fold)
                work += [
                    (first, table, sampler, rows[k : k + step]) for k in range(0, len(rows), step)
                ]
        for first, table, sampler, rows in counted(work):
            rng = split.rng(f"sampler/{first + rows[0]}")
            yield first + rows, _draw(sampler, table.take(rows), size, rng)

    def mean(self, split: Split, size: int = 1) -> Floats:
        mean = np.empty(len(split.folds))
        for rows, draws in self.blocks(split, size):
            mean[rows] = draws.mean(axis=1)
        return mean


def _draw(sampler: Sampler, table: Table, size: int, rng: np.random.Generator) -> Floats:
    draws = as_floats(sampler(table.native, size, rng), "The sampler's draws")
    if draws.shape != (len(table), size) and (size, draws.shape) != (1, (len(table),)):
        raise InputError(
            f"The sampler returned shape {draws.shape} for {len(table)} rows and size={size}. "
            f"Return shape {(len(table), size)}: a row of draws for each row of X."
        )
    if not np.isfinite(draws).all():
        raise InputError("The sampler returned NaN or infinity.")
    return draws.reshape(len(table), size)


class _SampledLaw(ConditionalLaw):
    """The sampler's own draws are the κ draws, so none are drawn from them again."""

    @property
    def _samplers(self) -> Samplers:
        return cast(Samplers, self.models.mean)

    @property
    def _sizes(self) -> tuple[int, int]:
        """How many draws each row takes, and how many order statistics of them it keeps."""
        rows = len(self.split.folds)
        size = self.kappa or int(np.clip(_DEFAULT_DRAWS // rows, 32, 1024))
        return size, min(size, max(32, _KEPT_DRAWS // rows))

    @cached_property
    def exact_mean(self) -> Floats:
        return self._samplers.mean(self.split, self._sizes[0])

    @cached_property
    def mean(self) -> Floats:
        return self.exact_mean

    @cached_property
    def distribution(self) -> _core.Law:
        split, (size, kept) = self.split, self._sizes
        outcomes, offsets = np.empty((len(split.folds), kept)), split.rng("order statistics")
        for rows, draws in self._samplers.blocks(split, size):
            draws = np.sort(draws, axis=1)
            if kept < size:
                picks = (np.arange(kept) + offsets.random((len(rows), 1))) * (size / kept)
                draws = np.take_along_axis(draws, np.minimum(picks.astype(int), size - 1), axis=1)
            outcomes[rows] = draws
        return _core.SampleLaw(outcomes, np.empty((0, 0), np.float32))

    @cached_property
    def imputation(self) -> _core.Imputation:
        return self._nodes(False, STRATIFIED_NODES if self.kappa is None else self._sizes[1])

    def target_draws(self, kappa: int) -> Floats:
        n = self.split.samples.n
        result = np.empty((self.split.samples.m, kappa))
        for rows, draws in self._samplers.blocks(self.split, kappa, skip=n):
            result[rows - n] = draws
        return result
