"""The tilted analysis, against closed forms: a tilt adds γσ² to a normal mean and γ to log odds."""

import pickle

import numpy as np
import pytest
from scipy import special

import tlgee
from tlgee import ConvergenceError, InputError, Mean, Quantile

SHIFT = np.array([0.5, 0.0])


def draw(rows=2000, seed=0):
    rng = np.random.default_rng(seed)
    X, X_target = rng.standard_normal((2, rows, 2))
    return X, X[:, 0] + rng.standard_normal(rows), X_target + SHIFT


def true_ratio(X):
    return np.exp(X @ SHIFT - SHIFT @ SHIFT / 2)


def normal_sampler(offset=0.0):
    return tlgee.SamplerImputer(
        lambda X, size, rng: X[:, :1] + offset + rng.standard_normal((len(X), size))
    )


@pytest.fixture(scope="module")
def transfer():
    return tlgee.Transfer().fit(*draw())


def test_no_tilt_is_the_plain_estimate_and_a_tiny_one_is_next_to_it(transfer):
    estimand = [Mean(), Quantile(0.5), tlgee.Cdf(1), tlgee.Variance()]
    plain, analysis = transfer.estimate(estimand), transfer.sensitivity(estimand, [0, 1e-9])
    np.testing.assert_array_equal(analysis.params[0], plain.params)
    np.testing.assert_array_equal(analysis.conf_int(0.1)[0], plain.conf_int(0.1))
    assert np.all(np.abs(analysis.params[1] - plain.params) < 0.1 * plain.bse)


@pytest.mark.parametrize(
    ("estimand", "truth"),
    [
        (Mean(), [1.1]),
        (Quantile([0.25, 0.5]), 1.1 + np.sqrt(2) * special.ndtri([0.25, 0.5])),
        (tlgee.Variance(), [2]),
        (tlgee.Cdf(0), [special.ndtr(-1.1 / np.sqrt(2))]),
        (tlgee.OLS([0]), [0.6, 1]),
        (tlgee.QuantileRegression([0], 0.5), [0.6, 1]),
        (tlgee.Moment(lambda X, y, theta: y**2 - theta, [1.0]), [2 + 1.1**2]),
    ],
    ids=lambda value: type(value).__name__,
)
def test_every_estimand_finds_the_tilted_truth(transfer, estimand, truth):
    result = transfer.sensitivity(estimand, 0.6).at(0.6)
    assert np.all(np.abs(result.params - truth) < 3 * result.bse)
    assert np.all(result.bse < 3 * transfer.estimate(estimand).bse)


@pytest.mark.parametrize("settings", [{"kappa": 5}, {"n_repeats": 2}, {"n_folds": 1}], ids=str)
def test_settings_of_the_transfer_carry_over(settings):
    result = tlgee.Transfer(**settings).fit(*draw(1000)).sensitivity(Mean(), -0.6).at(-0.6)
    assert abs(result.params[0] + 0.1) < 3 * result.bse[0] < 0.25


def test_a_binary_outcome_matches_the_score_written_out():
    X, y, X_target = draw(600)
    y, gamma = (y > 0).astype(float), 1.3
    transfer = tlgee.Transfer().fit(X, y, X_target)
    chance = transfer._nuisances.laws[0].mean
    tilted = special.expit(special.logit(chance) + gamma)
    normaliser = 1 - chance + chance * np.exp(gamma)
    ratio = transfer.ratio_ * np.exp(gamma * y) / normaliser[:600]
    expected = tilted[600:].mean() + np.average(y - tilted[:600], weights=ratio)
    analysis = transfer.sensitivity([Mean(), Mean(of=lambda X, y: y)], gamma)
    np.testing.assert_allclose(analysis.params[0], expected, atol=1e-6)


def test_counts_with_more_values_than_nodes():
    # A tilt multiplies a Poisson mean by exp(γ).
    X, _, X_target = draw()
    y = np.random.default_rng(1).poisson(300 + 30 * X[:, 0])
    assert len(np.unique(y)) > 128
    result = tlgee.Transfer().fit(X, y, X_target).sensitivity(Mean(), 0.03).at(0.03)
    assert abs(result.params[0] - 315 * np.exp(0.03)) < 3 * result.bse[0] < 4


def test_the_score_is_orthogonal_to_an_error_in_the_law():
    data = draw(4000)
    right, wrong = (
        tlgee.Transfer(ratio=tlgee.KnownRatio(true_ratio), imputer=normal_sampler(offset))
        .fit(*data)
        .sensitivity(Mean(), 0.5)
        .params[0, 0]
        for offset in (0.0, 0.3)
    )
    assert abs(right - 1.0) < 0.1
    assert abs(wrong - right) < 0.02  # imputation alone would move by 0.3


def test_a_tilt_by_another_function(transfer):
    # exp(−y²/4) makes N(x, 1) into N(2x/3, 2/3).
    result = transfer.sensitivity(tlgee.OLS([0]), -0.25, s=np.square).at(-0.25)
    assert np.all(np.abs(result.params - [0, 2 / 3]) < 3 * result.bse)
    assert result.bse.max() < 0.05


@pytest.mark.parametrize(("origin", "unit"), [(1e9, 1.0), (0.0, 1e9), (0.0, 1e-9)])
def test_the_default_grid_follows_the_scale_of_y(origin, unit):
    X, y, X_target = draw(500)
    plain, moved = (
        tlgee.Transfer().fit(X, values, X_target).sensitivity(Mean())
        for values in (y, origin + unit * y)
    )
    np.testing.assert_allclose(moved.gamma * unit, plain.gamma, rtol=1e-6)
    np.testing.assert_allclose((moved.params - origin) / unit, plain.params, atol=1e-3)
    assert np.all(np.diff(plain.params[:, 0]) > 0)


def test_the_default_grid_shrinks_for_a_long_tail():
    X, y, X_target = draw()
    y = np.exp(1.5 * y)
    analysis = tlgee.Transfer().fit(X, y, X_target).sensitivity(Mean())
    assert 0 < analysis.gamma.max() < 0.4 / y.std()


def test_a_tilt_towards_one_outlier_is_refused_but_not_one_away_from_it():
    X, y, X_target = draw()
    y[np.abs(X[:, 0]).argmin()] = 60
    transfer = tlgee.Transfer().fit(X, y, X_target)
    with pytest.raises(InputError, match="too strong"):
        transfer.sensitivity(Mean(), 0.25)
    assert transfer.sensitivity(Mean(), -0.25).params[0, 0] == pytest.approx(0.25, abs=0.1)


def test_any_tilt_of_a_common_event_is_answered():
    X, y, X_target = draw(500)
    analysis = tlgee.Transfer().fit(X, y > 0, X_target).sensitivity(Mean(), [-1e300, 1e300])
    np.testing.assert_allclose(analysis.params[:, 0], [0, 1], atol=1e-9)


@pytest.mark.parametrize("gamma", [3, 8, -8, 1e300])
def test_a_tilt_that_few_rows_carry_is_refused(transfer, gamma):
    with pytest.raises(InputError, match="too strong"):
        transfer.sensitivity(Mean(), gamma)


@pytest.mark.parametrize(("value", "end"), [(0.0, 0), (1.4, 1)])
def test_the_interval_ends_on_the_value_at_the_tipping_point(transfer, value, end):
    analysis = transfer.sensitivity([Quantile(0.9), Mean()], 0)
    gamma = analysis.tipping_point(value, "mean", alpha=0.1)
    assert analysis.at(gamma).conf_int(0.1)[1, end] == pytest.approx(value, abs=1e-4)
    assert np.sign(gamma) == 2 * end - 1


def test_a_value_already_inside_tips_at_zero(transfer):
    analysis = transfer.sensitivity(Mean(), 0)
    assert analysis.tipping_point(analysis.params[0, 0]) == 0


def test_a_tied_quantile_tips_where_its_interval_first_arrives():
    X, y, X_target = draw(1000)
    analysis = tlgee.Transfer().fit(X, np.round(y), X_target).sensitivity(Quantile(0.4), 0)
    gamma = analysis.tipping_point(1)
    assert analysis.at(0.99 * gamma).conf_int()[0, 1] == 0
    assert analysis.at(1.01 * gamma).conf_int()[0, 1] == 1


def test_a_value_out_of_reach_reports_the_range_searched(transfer):
    with pytest.raises(ConvergenceError, match=r"No gamma from -\S+ to \S+ brings"):
        transfer.sensitivity(Mean(), 0).tipping_point(100)


def test_tables_and_pickles_keep_the_numbers(transfer):
    analysis = transfer.sensitivity([Mean(), Quantile(0.5)], [-0.2, 0.3])
    row = analysis.to_frame().set_index(["name", "gamma"]).loc["q0.5", -0.2]
    assert list(row) == [analysis.params[0, 1], *analysis.conf_int()[0, 1]]
    assert "tilted by gamma = 0.3" in analysis.at(0.3).summary()
    assert analysis.summary().count("q0.5") == 2
    copy = pickle.loads(pickle.dumps(analysis))
    np.testing.assert_array_equal(copy.at(0.3).params, analysis.params[1])


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda t: t.sensitivity(Mean(), np.nan), "gamma must be a finite"),
        (lambda t: t.sensitivity(Mean(), s="log"), "s must be a function"),
        (lambda t: t.sensitivity(Mean(), s=np.sum), "s returned shape"),
        (lambda t: t.sensitivity(Mean(), s=np.ones_like), "nothing to tilt"),
        (lambda t: t.sensitivity(Mean(), s=lambda y: np.where(y > 0, y, np.nan)), "s is NaN"),
        (lambda t: t.sensitivity(Mean(), 0).at([0, 1]), "one number"),
        (lambda t: t.sensitivity([Mean(), Quantile(0.5)], 0).tipping_point(0), "name must be"),
    ],
)
def test_bad_arguments_are_named(transfer, call, message):
    with pytest.raises(InputError, match=message):
        call(transfer)
