"""Linear combinations of parameters that may belong to several blocks."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from tlgee import _core, el
from tlgee._linalg import column_squares
from tlgee._rules import Rule
from tlgee._typing import Floats, Ints
from tlgee.data import Samples
from tlgee.estimands.summaries import ratio_system
from tlgee.inference.answer import Answer
from tlgee.inference.blocks import SolvedBlock, solve
from tlgee.inference.calibration import Calibration
from tlgee.inference.design import Calibrated, Stratified, is_designed
from tlgee.inference.reference import combine_degrees_of_freedom, satterthwaite
from tlgee.inference.scope import SampleScores
from tlgee.inference.serial import (
    SerialVariance,
    estimate_serial_variances,
    has_dependent_source,
    sum_excess_variances,
)
from tlgee.inference.support import Support
from tlgee.inference.units import (
    TARGET,
    Piece,
    Units,
    add_up,
    cross_products,
    split_columns,
    union,
)
from tlgee.nuisance.nuisances import Nuisances


def _get_adjustment(nuisances: Nuisances) -> Floats | None:
    return nuisances.mean_adjustment


def _compute_block_difference(nuisances: Nuisances) -> Floats:
    """The mean under random folds, less the mean under folds that are blocks of rows."""
    return nuisances.laws[0].exact_mean - nuisances.block_held_out_mean


def _lines(ids: Ints, total: int) -> Units:
    """The lines of a covariance's root, which need not be the samples' units."""
    return Units(ids, total, np.zeros_like(ids), ids[:0])


def _estimate_serial_variances(samples: Samples, pieces: list[Piece]) -> dict[int, SerialVariance]:
    units = union([units for units, _, _ in pieces])
    return estimate_serial_variances(samples, units, add_up(pieces, 1)[:, 0])


@dataclass(frozen=True, eq=False)
class Share:
    """One system's share in the contrasts ``used``: a line of ``coefficients`` for each."""

    answer: Answer
    used: Ints
    coefficients: Floats
    given_directions: Floats | None = None

    @property
    def block(self) -> SolvedBlock:
        return self.answer.block

    @property
    def support(self) -> Support | None:
        return self.answer.support

    def directions(self, scaled: bool = False) -> Floats:
        """r × the contrasts that it is in."""
        if self.given_directions is not None:
            return self.given_directions
        gain = _core.multiply(self.answer.estimate.gain, self.coefficients.T)
        return gain * self.answer.estimate.scale if scaled else gain


@dataclass(frozen=True, eq=False)
class Combination:
    """``size`` contrasts. If each lies in one block, its error is in units of that one's scale."""

    shares: list[Share]
    size: int

    @cached_property
    def estimate(self) -> Floats:
        estimate = np.zeros(self.size)
        for share in self.shares:
            estimate[share.used] += share.coefficients @ share.block.params
        return estimate

    @property
    def regular(self) -> bool:
        return all(share.block.regular for share in self.shares)

    @cached_property
    def units(self) -> Units:
        return union([share.block.units for share in self.shares])

    @cached_property
    def _alone(self) -> bool:
        """Whether each contrast lies in one block, whose scale need not then be known."""
        return sum(len(share.used) for share in self.shares) == self.size

    @cached_property
    def scales(self) -> Floats:
        scales = np.ones(self.size)
        for share in self.shares if self._alone else []:
            scales[share.used] = share.block.scale
        return scales

    @cached_property
    def _directions(self) -> list[Floats]:
        return [share.directions(not self._alone) for share in self.shares]

    def _placed(self, values: list[Floats]) -> list[Piece]:
        return [(t.block.units, t.used, own) for t, own in zip(self.shares, values, strict=True)]

    def _add_up(self, values: list[Floats]) -> Floats:
        return add_up(self._placed(values), self.size)

    @cached_property
    def _pieces(self) -> list[Floats]:
        pairs = zip(self.shares, self._directions, strict=True)
        return [_core.multiply(share.block.residuals, directions) for share, directions in pairs]

    @cached_property
    def influence(self) -> Floats:
        """Units × k: each unit's share of the error."""
        return self._add_up(self._pieces)

    @cached_property
    def _leveraged_pieces(self) -> list[Floats]:
        """With each unit's pull on the estimate undone."""
        factors = (None if t.support is None else t.support.leverage_factors for t in self.shares)
        pairs = zip(self._pieces, factors, strict=True)
        return [own if each is None else own * each[:, None] for own, each in pairs]

    @cached_property
    def design(self) -> Stratified | None:
        """None if the units' scores show the variance as they are."""
        scorer = self.shares[0].answer.scorer
        totals = any(share.answer.size_scores is not None for share in self.shares)
        return Stratified(scorer.samples, totals) if totals or is_designed(scorer) else None

    @cached_property
    def _designed(self) -> tuple[list[Piece], list[Piece]]:
        """The influence that the design's variance is taken of, and roots of what is added to it.

        That is the margins' own error, or in a sample's scope the noise of its outcomes.
        """
        pieces, added = [], []
        for share, own, ways in zip(
            self.shares, self._leveraged_pieces, self._directions, strict=True
        ):
            answer, units, method = share.answer, share.block.units, share.answer.scorer.method
            if method.calibrated:
                units = Calibrated.of(answer.scorer.nuisances).units
                own, root = (_core.multiply(each, ways) for each in answer.calibrated_scores)
                lines = _lines(np.arange(len(root)), len(answer.scorer.samples.weights))
                added.append((lines, share.used, root))
            elif method.in_hand:
                errors, noise = self._in_hand(answer.sample_scores)
                own, rows = _core.multiply(errors, ways), answer.scorer.source_rows
                lines = _lines(rows, answer.scorer.samples.n)
                added.append((lines, share.used, _core.multiply(noise, ways)))
            elif answer.size_scores is not None:
                own = own + units.sum(answer.size_scores) * ways
            pieces.append((units, share.used, own))
        return pieces, added

    def _in_hand(self, scores: SampleScores) -> tuple[Floats, Floats]:
        """No row shows two arms' outcomes. If rows of both are asked about, the worst case is that
        those go together, and then what is seen of each gains nothing (Neyman, 1923).
        """
        if scores.unadjusted is None or self._seen_arms < 2:
            return scores.errors, scores.noise
        return scores.unadjusted, 0 * scores.noise

    @cached_property
    def _seen_arms(self) -> int:
        samples = {share.answer.scorer.samples for share in self.shares}
        return len({each.arm for each in samples if each.seen_shares.any()})

    @cached_property
    def _own_errors(self) -> list[Floats]:
        """Each share's influence, on its own units, at the size that it has in the scope."""
        method = self.shares[0].answer.scorer.method
        if not method.in_hand or method.calibrated:
            return self._leveraged_pieces
        return [
            own * np.sqrt(1 + column_squares(noise) / (column_squares(own) + 1e-300))
            for (_, _, own), (_, _, noise) in zip(*self._designed, strict=True)
        ]

    @property
    def _rules(self) -> frozenset[Rule]:
        """The enabled rules; none if the systems were solved without corrections."""
        first = self.shares[0]
        return frozenset() if first.support is None else first.answer.scorer.nuisances.rules

    @cached_property
    def _serial(self) -> list[dict[int, SerialVariance]]:
        """For each contrast, by side: what its own influence's autocovariances add."""
        scorer = self.shares[0].answer.scorer
        samples, method = scorer.samples, scorer.method
        # In a sample's scope, labels that fell at random are independent in any row order.
        if Rule.SERIAL_CORRELATION not in self._rules or (method.in_hand and method.of_labels):
            return [{}] * self.size
        pieces, added = self._placed(self._leveraged_pieces), list[Piece]()
        if self.design is not None:
            pieces, added = self._designed
        target = samples.designs[TARGET]
        has_serial_noise = method.in_hand and not method.calibrated
        has_serial_noise &= target.clusters is None and target.people is None
        serial, noises = [], split_columns(added, self.size)
        for k, column in enumerate(split_columns(pieces, self.size)):
            sides = _estimate_serial_variances(samples, column)
            is_dependent = has_dependent_source(sides)
            # The residual model can absorb dependence along a covariate, such as a time.
            if not is_dependent and (absorbed := self._compute_leakage(k, _get_adjustment)):
                is_dependent = has_dependent_source(
                    _estimate_serial_variances(samples, column + absorbed)
                )
            if is_dependent and (leakage := self._compute_leakage(k, _compute_block_difference)):
                sides = _estimate_serial_variances(samples, column + leakage)
            if sides and has_serial_noise:  # the target's residuals get the source's design effect
                noise = float(column_squares(add_up(noises[k], 1))[0])
                factor = 1 + noise / sum(part.squares for part in sides.values())
                sides = {s: replace(part, excess=factor * part.excess) for s, part in sides.items()}
            serial.append(sides)
        return serial

    def _compute_leakage(
        self, k: int, get_leak: Callable[[Nuisances], Floats | None]
    ) -> list[Piece]:
        """The change in contrast k's influence if ``get_leak`` is subtracted from the mean."""
        pieces = []
        for share, directions in zip(self.shares, self._directions, strict=True):
            scorer, direction = share.answer.scorer, directions[:, share.used == k]
            outcome, method = scorer.samples.outcome, scorer.method
            is_numeric = outcome is not None and not outcome.by_level
            if direction.size and is_numeric and method.imputes and not method.calibrated:
                assert share.support is not None
                if (leak := get_leak(scorer.nuisances)) is None:
                    continue
                change = share.support.compute_slopes(direction) * leak[scorer.members, None]
                change[len(scorer.source_rows) :] *= 0 if method.in_hand else -1
                units = share.block.units
                pieces.append((units, np.zeros(1, np.int64), units.sum(change)))
        return pieces

    @cached_property
    def _unsupported(self) -> Floats:
        """k × k. Each block's gaps are taken to err independently of another's."""
        total = np.zeros((self.size,) * 2)
        for share, directions in zip(self.shares, self._directions, strict=True):
            if share.support is not None and share.support.unsupported is not None:
                total[np.ix_(share.used, share.used)] += (
                    directions.T @ share.support.unsupported @ directions
                )
        return total

    @cached_property
    def _bias_roots(self) -> tuple[list[Piece], list[Piece]]:
        """Roots of the covariances of the second-order bias, as in ``Answer.bias_variances``."""
        roots: tuple[list[Piece], list[Piece]] = [], []
        for share, directions in zip(self.shares, self._directions, strict=True):
            answer = share.answer
            if any(answer.bias_variances):
                rows = _lines(answer.scorer.source_rows, answer.scorer.samples.n)
                root = _core.multiply(answer.residual_root, directions)
                for pieces, variance in zip(roots, answer.bias_variances, strict=True):
                    pieces += [(rows, share.used, root * variance**0.5)] if variance else []
        return roots

    @cached_property
    def covariance(self) -> Floats:
        """With every correction."""
        if self.design is None:
            total = cross_products(self._placed(self._leveraged_pieces), self.size)
        else:
            pieces, added = self._designed
            total = self.design.covariance(pieces, self.size)
            total += cross_products(added, self.size) if added else 0
        if any(self._serial):  # each contrast has its own lag window, so correlations are kept
            variances = np.diag(total) + 1e-300
            factors = np.sqrt(1 + sum_excess_variances(self._serial) / variances)
            total *= np.outer(factors, factors)
        for root in filter(None, self._bias_roots):
            total += cross_products(root, self.size)
        return total + self._unsupported

    @property
    def correlation(self) -> Floats:
        errors = np.sqrt(np.diag(self.covariance)) + 1e-150
        return self.covariance / np.outer(errors, errors)

    @cached_property
    def calibrations(self) -> list[Calibration]:
        plain = column_squares(self.influence)
        leveraged = designed = column_squares(self._add_up(self._leveraged_pieces))
        if self.design is not None:
            pieces, added = self._designed
            units = union([units for units, _, _ in pieces])
            designed = self.design.deviations(units, add_up(pieces, self.size))[1]
            designed += column_squares(add_up(added, self.size)) if added else 0
        with_serial = designed + sum_excess_variances(self._serial)
        nuisance, undetected = (
            column_squares(add_up(root, self.size)) if root else 0 for root in self._bias_roots
        )
        sampling = with_serial + nuisance
        with_undetected_bias = sampling + undetected
        total = with_undetected_bias + np.maximum(np.diag(self._unsupported), 0)
        # The unsupported part's variance is not estimated from the units.
        estimated_share = np.clip(with_undetected_bias / (total + 1e-300), 1e-6, 1)
        df = self.sampling_df / estimated_share**2
        columns = [
            plain,
            leveraged,
            designed,
            with_serial,
            sampling,
            with_undetected_bias,
            total,
            df,
        ]
        return [
            replace(Calibration(*values), serial_sides=tuple(sides))
            for values, sides in zip(np.transpose(columns).tolist(), self._serial, strict=True)
        ]

    @cached_property
    def sampling_df(self) -> Floats:
        """Bell and McCaffrey's (2002) degrees of freedom, with the exposures as a working model."""
        if Rule.DEGREES_OF_FREEDOM not in self._rules:
            return np.full(self.size, np.inf)
        influence, free_shares = self._add_up(self._own_errors), {}
        if self.design is not None:
            influence = self.design.deviations(self.units, influence)[0]
            free_shares = self.design.free_shares(self.units)
        centred_side = max(share.support.centred_side for share in self.shares if share.support)
        exposure = self._exposure()
        variances, dfs = np.empty((2, len(self.units.by_side), self.size))
        for index, (side, rows) in enumerate(self.units.by_side.items()):
            variances[index] = column_squares(influence[rows])
            count = satterthwaite(exposure[rows])
            # Each stratum's mean costs one, or else the sample's. Held-out residuals have no mean.
            df = (
                count * free_shares[side] if side in free_shares else count - (side >= centred_side)
            )
            dfs[index] = np.maximum(df, 1)
            for k, sides in enumerate(self._serial):
                if side in sides:
                    variances[index, k] += sides[side].excess
                    dfs[index, k] = min(dfs[index, k], sides[side].df)
        return combine_degrees_of_freedom(variances, dfs)

    def _exposure(self) -> Floats:
        pairs = zip(self.shares, self._directions, strict=True)
        each = [share.support.exposure(directions) for share, directions in pairs if share.support]
        if self._alone:
            return self._add_up(each)
        # Only the spread of a block's exposure is known, so it is sized to that block's variance.
        sized = [
            np.square(own / (np.linalg.norm(own, axis=0) + 1e-300) * np.linalg.norm(piece, axis=0))
            for own, piece in zip(each, self._pieces, strict=True)
        ]
        return np.sqrt(self._add_up(sized))

    def as_one_block(self) -> SolvedBlock:
        """Return a single contrast of several blocks as the mean of its influence."""
        influence = self.influence[:, 0]
        mass = np.full(len(influence), 1 / len(influence))
        system = ratio_system(influence - influence.mean(), mass, self.estimate[0])
        return solve(system, replace(self.units, clusters=self.units.clusters[:0]))

    def statistic(self, values: Floats) -> tuple[float, int]:
        """Return the likelihood ratio of these values, and its degrees of freedom."""
        matrix = np.zeros((self.size, sum(len(share.block.params) for share in self.shares)))
        for share, own in zip(self.shares, self._spans, strict=True):
            matrix[np.ix_(share.used, own)] = share.coefficients
        independent = np.linalg.matrix_rank(matrix) == len(values)
        if independent and len(self.shares) == 1:
            return self.shares[0].block.statistic(matrix, values), len(values)
        fixes_all = independent and len(values) == matrix.shape[1]
        if fixes_all and not any(share.block.overid_df for share in self.shares):
            scores = self._stacked_scores(np.linalg.solve(matrix, values).astype(np.float64))
        else:
            influence = self.influence * self.scales
            scores = influence - influence.mean(axis=0) - (values - self.estimate) / len(influence)
        if not np.isfinite(scores).all():
            return np.inf, len(values)
        solution = el.solve(scores)
        return solution.statistic, max(solution.rank, 1)

    @cached_property
    def _spans(self) -> list[Ints]:
        """Where each block's parameters lie among those of them all."""
        ends = np.cumsum([len(share.block.params) for share in self.shares])
        return np.split(np.arange(ends[-1]), ends[:-1])

    def _stacked_scores(self, theta: Floats) -> Floats:
        pairs = zip(self.shares, self._spans, strict=True)
        return add_up(
            [(t.block.units, own, t.block.scores(theta[own])) for t, own in pairs], len(theta)
        )

    def wald_statistic(self, values: Floats) -> float:
        change, errors = values - self.estimate, self.scales * np.sqrt(np.diag(self.covariance))
        scaled = np.divide(change, errors, out=np.where(change == 0, 0, 1e100), where=errors > 0)
        precision = np.linalg.pinv(self.correlation + np.diag(errors == 0), 1e-10, hermitian=True)
        return float(scaled @ precision @ scaled)
