"""Draws as users meet them: ``Transfer.impute`` and ``kappa``."""

import numpy as np
import pytest
from sklearn.linear_model import LinearRegression

import tlgee
from tlgee import Transfer

OUTCOMES = {
    "continuous": lambda x, rng: rng.normal(x),
    "skewed": lambda x, rng: rng.lognormal(x),
    "binary": lambda x, rng: rng.logistic(2 * x) > 0,
    "rare": lambda x, rng: rng.logistic(x) > 4,
    "count": lambda x, rng: rng.poisson(np.exp(x)),
    "zero-heavy": lambda x, rng: rng.lognormal(x) * (rng.normal(x) > 0.5),
    "top-coded": lambda x, rng: np.minimum(rng.normal(x), 0.7),
}
IMPUTERS = {
    "default": None,
    "density": tlgee.DensityRatioImputer(tlgee.Sieve("test")),
    "kernel": tlgee.KernelImputer(),
    "model": tlgee.ModelImputer(LinearRegression()),
}


def data(outcome="continuous", rows=600, shift=0.3):
    rng = np.random.default_rng(0)
    source, target = rng.normal(size=(rows, 2)), rng.normal(shift, 1, (rows, 2))
    return source, OUTCOMES[outcome](source[:, 0], rng).astype(float), target


@pytest.mark.parametrize("imputer", IMPUTERS)
@pytest.mark.parametrize("outcome", OUTCOMES)
def test_draws_stay_on_the_support(outcome, imputer):
    source, y, target = data(outcome)
    draws = Transfer(imputer=IMPUTERS[imputer], n_folds=2).fit(source, y, target).impute(40)
    assert (draws.shape, draws.dtype) == ((600, 40), np.float64)
    assert np.isin(draws, y).all()


@pytest.mark.parametrize("imputer", IMPUTERS)
@pytest.mark.parametrize("outcome", OUTCOMES)
def test_without_a_shift_the_ends_of_the_support_keep_their_shares(outcome, imputer):
    source, y, _ = data(outcome)
    transfers = (Transfer(imputer=IMPUTERS[imputer], n_folds=2, random_state=s) for s in range(3))
    draws = np.hstack([transfer.fit(source, y, source).impute(40) for transfer in transfers])
    for end in (y.min(), y.max()):
        share = np.mean(y == end)
        assert np.mean(draws == end) == pytest.approx(share, abs=0.01 + 0.1 * min(share, 1 - share))


def test_draws_replay_and_extend():
    transfer = Transfer().fit(*data())
    draws = transfer.impute(30)
    np.testing.assert_array_equal(transfer.impute(30), draws)
    np.testing.assert_array_equal(Transfer().fit(*data()).impute(2000)[:, :30], draws)
    assert np.mean(Transfer(random_state=1).fit(*data()).impute(30) == draws) < 0.1


@pytest.mark.parametrize("outcome", ["continuous", "skewed", "count"])
def test_many_draws_agree_with_the_exact_form(outcome):
    exact, drawn = (Transfer(kappa=kappa).fit(*data(outcome)) for kappa in (None, "N"))
    for estimand in [tlgee.Mean(), tlgee.Cdf(1.0)]:
        one, other = exact.estimate(estimand), drawn.estimate(estimand)
        # The Monte-Carlo error is about the standard error times √(2 / κ), with κ = 1,200.
        assert 0 < abs(other.params[0] - one.params[0]) < 4 * one.bse[0] * np.sqrt(2 / 1200)
        assert other.bse == pytest.approx(one.bse, rel=0.02)


def test_scores_average_the_draws_that_impute_returns():
    transfer = Transfer(kappa=25).fit(*data())
    target_scores = transfer.scores(tlgee.Quantile(0.5), 0.2)[600:, 0]
    shares = np.mean(transfer.impute(25) <= 0.2, axis=1)
    np.testing.assert_allclose(target_scores, (shares - 0.5) / 0.5, atol=1e-12)


def test_a_request_that_cannot_fit_is_refused_before_any_draw():
    def sampler(X, size, rng):
        assert size < 10**6
        return rng.normal(size=(len(X), size))

    for imputer in [None, tlgee.SamplerImputer(sampler)]:
        with pytest.raises(tlgee.InputError, match=r"600 × 1,000,000,000.*GiB"):
            Transfer(imputer=imputer).fit(*data()).impute(kappa=10**9)


@pytest.mark.parametrize("kappa", [0, -1, 2.5, True, None])
def test_kappa_must_be_a_whole_number(kappa):
    with pytest.raises(tlgee.InputError, match="kappa"):
        Transfer().fit(*data()).impute(kappa)
