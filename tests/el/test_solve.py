"""The dual solve against published values, two other solvers and hard geometry."""

import numpy as np
import pytest
from statsmodels.emplike.descriptive import DescStat

from tlgee import InputError, el

WIDTHS = [*range(1, 11), 20]


def normal_scores(rows, width, mean=0.1, seed=0):
    return np.random.default_rng(seed).normal(mean, 1, (rows, width))


def rotation(width, seed):
    return np.linalg.qr(np.random.default_rng(seed).normal(size=(width, width)))[0]


def plain_newton(scores):
    """Return 2ℓ, λ and the weights, by Newton's method damped as self-concordance allows."""
    multiplier = np.zeros(scores.shape[1])
    for _ in range(500):
        tilted = scores / (1 + scores @ multiplier)[:, None]
        step = np.linalg.solve(tilted.T @ tilted, tilted.sum(axis=0))
        decrement = step @ tilted.sum(axis=0)
        multiplier += step / (1 + np.sqrt(decrement))
        if decrement < 1e-20:
            z = 1 + scores @ multiplier
            return 2 * np.log(z).sum(), multiplier, 1 / (len(z) * z)
    raise AssertionError("the reference did not converge")


def layouts(scores):
    read_only = scores.copy()
    read_only.flags.writeable = False
    unaligned = np.zeros(scores.nbytes + 1, np.uint8)[1:].view(np.float64).reshape(scores.shape)
    unaligned[:] = scores
    return {
        "row-major": scores.copy(),
        "column-major": np.asfortranarray(scores),
        "every other row": scores.repeat(2, axis=0)[::2],
        "every other column": scores.repeat(2, axis=1)[:, ::2],
        "part of a wider array": np.hstack([scores, scores])[:, : scores.shape[1]],
        "part of a taller array": np.asfortranarray(np.vstack([scores, scores]))[: len(scores)],
        "reversed": scores[::-1, ::-1].copy()[::-1, ::-1],
        "read-only": read_only,
        "unaligned": unaligned,
        "big-endian": scores.astype(">f8"),
        "lists": scores.tolist(),
    }


def assert_outside(scores):
    solution = el.solve(scores)
    assert (solution.status, solution.statistic) == ("outside_hull", np.inf)
    assert np.isnan(solution.weights).all()


@pytest.mark.parametrize(
    ("rows", "width", "statistic"),
    [  # statsmodels, melt and momentfit agree on these
        (10**3, 1, 1.517250),
        (10**4, 5, 13.418966),
        (10**5, 5, 70.591230),
        (10**6, 5, 508.927601),
        (10**5, 20, 251.983625),
    ],
)
def test_reproduces_the_statistics_of_other_packages(rows, width, statistic):
    solution = el.solve(normal_scores(rows, width, mean=0.01))
    assert solution.statistic == pytest.approx(statistic, abs=1e-6)


@pytest.mark.parametrize("width", WIDTHS)
@pytest.mark.parametrize("rows", [101, 2819])
def test_agrees_with_plain_newton_in_every_layout(rows, width):
    scores = normal_scores(rows, width)
    statistic, multiplier, weights = plain_newton(scores)
    for name, laid_out in layouts(scores).items():
        solution = el.solve(laid_out)
        assert (solution.status, solution.rank) == ("converged", width), name
        assert solution.statistic == pytest.approx(statistic, rel=1e-10), name
        np.testing.assert_allclose(solution.multiplier, multiplier, atol=1e-8, err_msg=name)
        np.testing.assert_allclose(solution.weights, weights, rtol=1e-7, err_msg=name)
        np.testing.assert_array_equal(laid_out, scores)


@pytest.mark.parametrize("correlation", [0, 0.99, 0.9995, 1 - 1e-6])
@pytest.mark.parametrize("order", "CF")
def test_wide_and_correlated_scores_lose_no_digits(correlation, order):
    independent = normal_scores(6007, 37, mean=0.03)
    statistic, _, weights = plain_newton(independent)
    mixing = np.linalg.cholesky(correlation + (1 - correlation) * np.eye(37))
    solution = el.solve(np.asarray(independent @ mixing.T, order=order))
    assert solution.statistic == pytest.approx(statistic, rel=1e-9)
    np.testing.assert_allclose(solution.weights, weights, rtol=1e-7)


@pytest.mark.filterwarnings("ignore::FutureWarning")
@pytest.mark.parametrize("width", WIDTHS)
def test_agrees_with_statsmodels(width):
    scores = normal_scores(500, width)
    peer = DescStat(scores)
    statistic = peer.test_mean(0)[0] if width == 1 else peer.mv_test_mean(np.zeros(width))[0]
    assert el.solve(scores).statistic == pytest.approx(statistic, rel=1e-7)


def test_a_vector_of_integers_is_one_column():
    np.testing.assert_allclose(el.solve([-1, 3]).weights, [0.75, 0.25])


@pytest.mark.parametrize("width", [1, 2, 5, 12])
@pytest.mark.parametrize("gap", [1, 1e-9])
def test_outside_the_hull(width, gap):
    for seed in range(10):
        scores = normal_scores(300, width, seed=seed)
        scores[:, 0] += gap - scores[:, 0].min()
        assert_outside(scores)
        assert_outside(scores @ rotation(width, seed))


def test_outside_the_hull_though_every_column_takes_both_signs():
    x = np.linspace(-1, 1, 51)
    scores = np.column_stack([x, x**2 - 0.1, 0.01 - x])
    assert_outside(scores)


@pytest.mark.parametrize("width", [1, 2, 3, 8])
@pytest.mark.parametrize(("on_face", "off_face"), [(40, 1), (40, 60), (3000, 2), (30, 3000)])
def test_on_the_edge_of_the_hull(width, on_face, off_face):
    for seed in range(5):
        scores = normal_scores(on_face + off_face, width, mean=0, seed=seed)
        scores[:, 0] = np.abs(scores[:, 0]) * (np.arange(len(scores)) >= on_face)
        assert_outside(scores)
        assert_outside(scores @ rotation(width, seed))


@pytest.mark.parametrize("depth", [1e-3, 1e-6, 1e-10, 1e-14, 1e-30, 1e-100])
@pytest.mark.parametrize("rows", [2, 1000])
def test_barely_inside_in_one_dimension(rows, depth):
    scores = np.append(np.ones(rows - 1), -depth)
    on_ones = depth / (1 + depth)
    exact = -2 * ((rows - 1) * np.log(rows * on_ones / (rows - 1)) + np.log(rows / (1 + depth)))
    solution = el.solve(scores)
    assert solution.status == "converged"
    assert solution.statistic == pytest.approx(exact, rel=1e-9)


@pytest.mark.parametrize("width", [2, 5])
@pytest.mark.parametrize("depth", [1e-3, 1e-6, 1e-9])
def test_barely_inside_a_rotated_face(width, depth):
    scores = normal_scores(100, width, mean=0)
    scores[:, 0] = np.where(np.arange(100) < 50, -depth, np.abs(scores[:, 0]))
    solution = el.solve(scores @ rotation(width, 1))
    assert solution.status == "converged"
    assert solution.statistic == pytest.approx(plain_newton(scores)[0], rel=1e-6)


@pytest.mark.parametrize("scale", [1e-200, 1e-120, 1e-8, 1e8, 1e120, 1e200, [1e-200, 1, 1e200]])
def test_the_scale_of_the_scores_does_not_matter(scale):
    scores = normal_scores(400, 3)
    plain, scaled = el.solve(scores), el.solve(scores * scale)
    assert scaled.statistic == pytest.approx(plain.statistic, rel=1e-10)
    np.testing.assert_allclose(scaled.multiplier * scale, plain.multiplier, rtol=1e-7)
    assert_outside(np.abs(scores) * scale)


@pytest.mark.parametrize("width", [1, 3])
@pytest.mark.parametrize("outlier", [1e9, 1e12, 1e15, 1e30, 1e100])
def test_one_huge_row_is_not_taken_for_the_edge_or_for_redundancy(outlier, width):
    """The row takes almost no weight, and adds log(1 + λᵀΨ) at the other rows' λ."""
    scores = normal_scores(2000, width, mean=0.5)
    solution = el.solve(np.vstack([scores, np.full(width, outlier)]))
    statistic, multiplier, _ = plain_newton(scores)
    assert (solution.status, solution.rank) == ("converged", width)
    assert solution.statistic == pytest.approx(
        statistic + 2 * np.log(multiplier.sum() * outlier), abs=0.01
    )


@pytest.mark.parametrize(
    "mixing",
    [[[1, 0, 1], [0, 1, 0]], [[0, 1, 0], [0, 0, 1]], [[1, 0, 0.3, 0], [0, 1, -7, 0]]],
    ids=["copy", "zero", "combination"],
)
def test_redundant_columns_lower_the_rank_and_change_nothing_else(mixing):
    scores = normal_scores(300, 2)
    redundant = scores @ mixing
    plain, solution = el.solve(scores), el.solve(redundant)
    assert solution.rank == 2
    assert solution.statistic == pytest.approx(plain.statistic, rel=1e-10)
    np.testing.assert_allclose(
        redundant @ solution.multiplier, scores @ plain.multiplier, atol=1e-8
    )


def test_nearly_equal_columns_still_count():
    scores = normal_scores(300, 2)
    solution = el.solve(scores @ [[1, 1], [0, 1e-8]])
    assert solution.rank == 2
    assert solution.statistic == pytest.approx(el.solve(scores).statistic, rel=1e-6)


@pytest.mark.parametrize("shape", [(1, 1), (7, 1), (7, 3)])
def test_scores_that_are_all_zero(shape):
    solution = el.solve(np.zeros(shape))
    assert (solution.status, solution.statistic, solution.rank) == ("converged", 0, 0)
    np.testing.assert_allclose(solution.weights, 1 / shape[0])
    np.testing.assert_array_equal(solution.multiplier, np.zeros(shape[1]))


@pytest.mark.parametrize("shape", [(1, 1), (1, 4), (3, 3), (3, 10), (20, 20)])
def test_no_more_rows_than_columns(shape):
    scores = normal_scores(*shape)
    assert_outside(scores)
    centred = el.solve(scores - scores.mean(axis=0))
    assert centred.rank == shape[0] - 1
    assert centred.statistic == pytest.approx(0, abs=1e-12)


@pytest.mark.parametrize(
    ("scores", "message"),
    [
        ([], "at least 1"),
        (np.empty((3, 0)), "at least 1"),
        (1.0, "N × r"),
        (np.ones((2, 2, 2)), "N × r"),
        (["a", "b"], "real numbers"),
        ([1j, -1j], "complex"),
        ([[1, 2], [3]], "real numbers"),
        ([1, -1, np.nan], "row 2"),
        ([[1, 1], [-1, np.inf], [0, -1]], "row 1"),
        (np.append(np.tile([1, -1], 3000), -np.inf), "row 6000"),
    ],
)
def test_bad_scores(scores, message):
    with pytest.raises(InputError, match=message):
        el.solve(scores)
