"""A sieve model against NumPy, whichever terms the search picks."""

import pickle

import numpy as np
import pytest

from learn.frames import fit, frame_of, predict, task_of
from tlgee import InputError, Network, Sieve, _core

LINEAR, LEVELS = 0, 6
FACTORS = {
    LINEAR: lambda x, knot, radius: x,
    1: lambda x, knot, radius: np.maximum(x - knot, 0),
    2: lambda x, knot, radius: np.maximum(knot - x, 0),
    3: lambda x, knot, radius: x >= knot,
    4: lambda x, knot, radius: x < knot,
    5: lambda x, knot, radius: np.abs(x - knot) < radius,
    7: lambda x, knot, radius: np.maximum(1 - ((x - knot) / radius) ** 2, 0) ** 4,
}


def encoded(frame, column, projections):
    line = [([(column, LINEAR, 0, [], 0, 0)], 0, 1)]
    return predict(_core.SieveModel(line, projections, -1e9, 1e9), frame)


def design(model, frame, bins=None):
    """Return each term's centred product at each row."""
    terms, projections, *_ = model.__reduce__()[1]
    columns = np.ones((len(terms), len(frame.dense())))
    for values, (factors, centre, _) in zip(columns, terms, strict=True):
        for column, kind, knot, table, radius, offset in factors:
            if kind == LEVELS:
                values *= np.array(table)[bins] - offset
            else:
                x = encoded(frame, column, projections)
                values *= FACTORS[kind](x, knot, radius) - offset
        values -= centre
    return columns.T


def problem(loss, rows=1500):
    rng = np.random.default_rng(0)
    x = rng.uniform(-1, 1, (rows, 3))
    truth = np.abs(x[:, 0]) + x[:, 1] * (x[:, 0] > 0) - 0.5
    if loss == "squared":
        y = rng.normal(truth, 0.3)
    else:
        y = rng.poisson(np.exp(truth)) if loss == "poisson" else rng.logistic(truth) > 0
    return frame_of(x), y.astype(float), rng.uniform(0.5, 1.5, rows)


def test_predictions_with_every_kind_of_factor():
    rng = np.random.default_rng(0)
    codes = rng.choice(3, 20_000, p=[0.6, 0.3, 0.1])
    frame = frame_of(np.column_stack([rng.normal(size=(20_000, 2)), codes]), [0, 0, 3])
    level = (2, LEVELS, 0, [9, 1, 0, -2], 0, 0.5)
    terms = [([], 0, 0.4), ([level], 0.1, 0.7)]
    for kind in FACTORS:
        first, second = (0, kind, 0.25, [], 0.75, 0), (1, kind, -0.5, [], 1.5, 0.2)
        terms += [([first], 0.3, rng.normal()), ([first, second, level], -0.2, rng.normal())]
    model = pickle.loads(pickle.dumps(_core.SieveModel(terms, [], -2, 3)))
    assert len(model.terms) == len(terms)
    expected = design(model, frame, codes + 1) @ [term[2] for term in terms]
    np.testing.assert_allclose(predict(model, frame), np.clip(expected, -2, 3), atol=2e-5)


def test_coefficients_are_weighted_least_squares():
    frame, y, weights = problem("squared")
    model = fit(Sieve(6).compiled(0), frame, task_of("squared", y, weights), len(y))
    columns, root = design(model, frame), np.sqrt(weights)
    expected = columns @ np.linalg.lstsq(columns * root[:, None], y * root, rcond=None)[0]
    assert 3 <= len(model.terms) <= 7
    np.testing.assert_allclose(predict(model, frame), expected, atol=0.005)


@pytest.mark.parametrize("loss", ["bernoulli", "poisson", *_core.divergence_names()])
def test_coefficients_solve_the_normal_equations(loss):
    frame, y, weights = problem(loss)
    task = task_of(loss, y, weights, bound=6)
    model = fit(Sieve(3).compiled(0), frame, task, len(y))
    columns, slopes = design(model, frame), task.evaluate(predict(model, frame))[1]
    assert len(model.terms) > 1
    # Each equation holds to a small part of its own sampling error.
    assert np.all(np.abs(slopes @ columns) < 0.3 * np.sqrt(slopes**2 @ columns**2))


@pytest.mark.parametrize("loss", ["squared", "poisson"])
@pytest.mark.parametrize("rows", [3000, 30_000])
def test_many_terms_are_fitted_to_all_the_rows(loss, rows):
    """The larger search sees only some rows."""
    rng = np.random.default_rng(0)
    x = rng.uniform(-1, 1, (rows, 60))
    index = (0.4 if loss == "squared" else 0.2) * x.sum(axis=1)
    y = rng.normal(index) if loss == "squared" else rng.poisson(np.exp(index)).astype(float)
    frame, task = frame_of(x), task_of(loss, y)
    model = fit(Sieve("test").compiled(0), frame, task, rows)
    columns, slopes = design(model, frame), task.evaluate(predict(model, frame))[1]
    assert len(model.terms) >= 48
    # On a part of the rows, the root mean square of these would be above 1.
    assert np.sqrt(np.mean((slopes @ columns) ** 2 / (slopes**2 @ columns**2))) < 0.25


def test_size_zero_is_the_weighted_mean():
    frame, y, weights = problem("squared")
    model = fit(Sieve(0).compiled(0), frame, task_of("squared", y, weights), len(y))
    np.testing.assert_allclose(predict(model, frame), np.average(y, weights=weights), atol=1e-5)


@pytest.mark.parametrize("learner", [Sieve(), Sieve("test"), Network(8, 1, epochs=20)], ids=repr)
def test_a_row_is_predicted_by_a_model_that_never_saw_its_fold(learner):
    frame, y, _ = problem("squared", rows=400)
    folds, fits = np.arange(400) % 3, []
    for response in [y, np.where(folds == 1, 3 - y, y)]:
        task = task_of("squared", response)
        [models] = _core.cross_fit(learner.compiled(0), frame, [task], folds, [0, 1, 2], [0])
        fits.append(_core.cross_predict(models, frame, folds))
    np.testing.assert_allclose(fits[0][folds == 1], fits[1][folds == 1], atol=1e-5)
    assert np.abs(fits[0] - fits[1])[folds != 1].mean() > 0.3


@pytest.mark.parametrize("size", [-1, 2.5, "large", True])
def test_a_bad_size(size):
    with pytest.raises(InputError, match="size"):
        Sieve(size)
