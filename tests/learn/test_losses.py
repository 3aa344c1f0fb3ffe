"""Each loss against its formula."""

import numpy as np
import pytest

from learn.frames import task_of
from tlgee import InputError, _core

DIVERGENCES = {  # ℓ₁ and ℓ₂ at the ratio r
    "kl": lambda r: (r, np.log(r) + 1),
    "reverse-kl": lambda r: (np.log(r) - 1, -1 / r),
    "pearson": lambda r: (r**2 - 1, 2 * (r - 1)),
    "hellinger": lambda r: (np.sqrt(r) - 1, 1 - 1 / np.sqrt(r)),
    "logistic": lambda r: (np.log((1 + r) / 2), np.log(2 * r / (1 + r))),
}
REGRESSIONS = {
    "squared": lambda f, y: (f - y) ** 2 / 2,
    "bernoulli": lambda f, y: np.logaddexp(0, f) - y * f,
    "poisson": lambda f, y: np.exp(f) - y * f,
}
FIT = np.linspace(-4, 4, 67)
RESPONSE = np.arange(67) % 2.0
WEIGHTS = np.random.default_rng(0).uniform(0, 2, 67)
STEP = 1e-4


def formula(loss, fit, response):
    if loss in REGRESSIONS:
        return REGRESSIONS[loss](fit, response)
    first, second = DIVERGENCES[loss](np.exp(fit))
    return (1 - response) * first - response * second


def test_every_divergence_has_a_formula_here():
    assert _core.divergence_names() == list(DIVERGENCES)


@pytest.mark.parametrize("loss", [*DIVERGENCES, *REGRESSIONS])
def test_value_and_gradient(loss):
    value, gradient, _ = task_of(loss, RESPONSE, WEIGHTS).evaluate(FIT)
    slope = (formula(loss, FIT + STEP, RESPONSE) - formula(loss, FIT - STEP, RESPONSE)) / (2 * STEP)
    np.testing.assert_allclose(value, WEIGHTS * formula(loss, FIT, RESPONSE), rtol=1e-5, atol=2e-6)
    np.testing.assert_allclose(gradient, WEIGHTS * slope, rtol=1e-5, atol=2e-6)


@pytest.mark.parametrize("loss", [*DIVERGENCES, *REGRESSIONS])
def test_at_the_truth_the_gradient_is_zero_and_the_curvature_is_the_hessian(loss):
    mean = {"squared": FIT, "poisson": np.exp(FIT)}.get(loss, 1 / (1 + np.exp(-FIT)))
    _, gradient, curvature = task_of(loss, mean, WEIGHTS).evaluate(FIT)
    below, at, above = (formula(loss, FIT + k * STEP, mean) for k in (-1, 0, 1))
    hessian = WEIGHTS * (below - 2 * at + above) / STEP**2
    np.testing.assert_allclose(curvature, hessian, rtol=1e-4)
    np.testing.assert_allclose(gradient / curvature, 0, atol=1e-4)


@pytest.mark.parametrize("loss", [*DIVERGENCES, "bernoulli", "poisson"])
def test_going_past_a_bound_never_pays(loss):
    task, far = task_of(loss, RESPONSE, bound=2), 100 * FIT
    bounded = np.clip(far, -2, 2)
    value, gradient, _ = task.evaluate(far)
    assert np.isfinite(value).all()
    assert np.all(value >= task.evaluate(bounded)[0])
    assert np.all(gradient * (far - bounded) >= 0)
    np.testing.assert_allclose(
        value - task.evaluate(bounded)[0], gradient * (far - bounded), rtol=1e-4, atol=1e-5
    )


@pytest.mark.parametrize("make", [_core.divergence_loss, _core.regression_loss])
def test_an_unknown_name(make):
    with pytest.raises(InputError, match=r"unknown.*huber"):
        make("huber")
