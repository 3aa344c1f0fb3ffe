"""What holds for the dual solve on any scores."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from scipy.optimize import linprog

from tlgee import el

seeded = settings(derandomize=True, database=None, deadline=None, max_examples=100)
seeds = st.integers(0, 2**32)


@st.composite
def scores_around_zero(draw):
    """Skewed, heavy-tailed or tied scores that some positive weights are known to zero."""
    rng, width = np.random.default_rng(draw(seeds)), draw(st.integers(1, 9))
    shape = width + draw(st.integers(1, 400)), width
    scores = draw(
        st.sampled_from(
            [rng.normal(size=shape), rng.lognormal(size=shape), rng.standard_t(1, shape)]
        )
    )
    if draw(st.booleans()):
        scores = scores.round()
    weights = rng.lognormal(0, draw(st.floats(0, 3)), len(scores))
    scores = scores - scores[0]  # so that a constant column becomes exactly zero
    return scores - weights @ scores / weights.sum()


@seeded
@given(scores_around_zero())
def test_weights_are_positive_sum_to_one_and_zero_the_scores(scores):
    solution = el.solve(scores)
    weights = solution.weights
    assert solution.status == "converged"
    assert weights.min() > 0
    assert weights.sum() == pytest.approx(1, abs=1e-7)
    assert np.all(np.abs(weights @ scores) <= 1e-7 * (weights @ np.abs(scores)))
    assert solution.statistic == pytest.approx(-2 * np.log(len(scores) * weights).sum(), abs=1e-6)


@seeded
@given(scores_around_zero(), seeds)
def test_an_invertible_linear_map_keeps_the_statistic(scores, seed):
    rng, width = np.random.default_rng(seed), scores.shape[1]
    left, right = (np.linalg.qr(rng.normal(size=(width, width)))[0] for _ in range(2))
    mixing = left * 10 ** rng.uniform(-2, 2, width) @ right * 10 ** rng.uniform(-30, 30, width)
    expected = el.solve(scores).statistic
    assert el.solve(scores @ mixing).statistic == pytest.approx(expected, rel=1e-6, abs=1e-7)


@seeded
@given(scores_around_zero(), seeds)
def test_the_order_of_the_rows_does_not_matter(scores, seed):
    order = np.random.default_rng(seed).permutation(len(scores))
    plain, shuffled = el.solve(scores), el.solve(scores[order])
    assert shuffled.statistic == pytest.approx(plain.statistic, rel=1e-8, abs=1e-9)
    np.testing.assert_allclose(shuffled.weights, plain.weights[order], rtol=1e-6)


@seeded
@given(
    arrays(np.int64, st.tuples(st.integers(1, 12), st.integers(1, 4)), elements=st.integers(-2, 2))
)
def test_the_statistic_is_finite_exactly_when_positive_weights_exist(scores):
    rows, width = scores.shape
    feasible = linprog(
        np.zeros(rows), A_eq=scores.T, b_eq=np.zeros(width), bounds=(1, None)
    ).success
    assert el.solve(scores).status == ("converged" if feasible else "outside_hull")
