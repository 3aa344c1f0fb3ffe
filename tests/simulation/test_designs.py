"""The designs' stated truths against their own draws."""

import pickle

import numpy as np
import pytest
from scipy import stats

import tlgee
from tlgee import designs

ROWS = 40_000
OBSERVED = [design for design in designs.DESIGNS.values() if design.observed]


@pytest.mark.parametrize("design", OBSERVED, ids=lambda design: design.name)
def test_truths_and_nuisances_agree_with_the_draws(design):
    design, rng = design(n=ROWS, m=ROWS // 2), np.random.default_rng(1)
    source, y, target = design.draw(rng)
    ratio, hidden = design.ratio(source), design.sample(target, 1, rng)[:, 0]
    for values, expected in [(ratio, 1), (ratio * y, design.mean()), (hidden, design.mean())]:
        assert values.mean() == pytest.approx(expected, abs=4 * stats.sem(values) + 1e-12)
    # Two draws for one row give the variance within rows, and their covariance that between.
    first, second = (design.sample(source, 1, rng)[:, 0] for _ in range(2))
    other = design.sample(target, 1, rng)[:, 0]
    within = ratio**2 * (first - second) ** 2 / 2 / design.n
    between = (hidden - hidden.mean()) * (other - other.mean()) / design.m
    error = np.hypot(stats.sem(within), stats.sem(between))
    assert design.mean_se() ** 2 == pytest.approx(within.mean() + between.mean(), abs=4 * error)


@pytest.mark.parametrize("design", [designs.skewed, designs.counts], ids=["skewed", "counts"])
def test_quantiles_split_the_target(design):
    rng = np.random.default_rng(2)
    hidden = design.sample(design(n=1, m=ROWS).draw(rng)[2], 1, rng)
    quantile = design.quantile(0.7)
    assert np.mean(hidden < quantile) - 0.01 < 0.7 < np.mean(hidden <= quantile) + 0.01


def test_the_bound_of_a_quantile_is_the_error_with_true_nuisances():
    design = designs.wavy(n=8000, m=4000)
    oracle = tlgee.Transfer(
        ratio=tlgee.KnownRatio(design.ratio), imputer=tlgee.SamplerImputer(design.sample), kappa=100
    )
    result = oracle.fit(*design.draw(3)).estimate(tlgee.Quantile([0.5]))
    assert design.quantile_se([0.5]) == pytest.approx(result.bse, rel=0.15)
    assert np.isnan(designs.counts.quantile_se(0.5))


def test_kang_and_schafers_mean_is_that_of_the_hidden_covariates():
    # The shift is symmetric, so the two samples' means lie either side of the population's 210.
    y = designs.kang_schafer(n=ROWS, m=1).draw(4)[1]
    assert designs.kang_schafer.mean() == pytest.approx(420 - y.mean(), abs=4 * stats.sem(y))
    with pytest.raises(tlgee.InputError, match="hides its covariates"):
        designs.kang_schafer.ratio(np.ones((3, 4)))


@pytest.mark.parametrize("name", designs.DESIGNS)
def test_draw_has_the_chosen_sizes_and_survives_pickling(name):
    draw = designs.DESIGNS[name](n=30, m=200).draw
    data = draw(np.random.default_rng(0))
    assert [len(part) for part in data] == [30, 30, 200]
    assert all(map(np.array_equal, data, pickle.loads(pickle.dumps(draw))(0), strict=True))
