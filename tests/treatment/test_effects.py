"""Comparisons of arms."""

import pickle

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy.special import logit
from statsmodels.stats.contingency_tables import Table2x2

import tlgee
from tlgee import Effect, InputError, Mean, Quantile, Transfer
from trials import COVARIATES, assert_holds, people, study

SOURCE, Y, TARGET = study(arms=3)
ANSWERS = pd.DataFrame({"y": Y, "event": Y > 1, "days": np.round(Y / 2)})
TRANSFER = Transfer().fit(SOURCE, ANSWERS, TARGET, treatment="z")


def trial(events, size=400):
    """Arms of this size, with these numbers of events."""
    rng = np.random.default_rng(0)
    order = rng.permutation(2 * size)
    y = np.ravel([np.arange(size) < count for count in events])[order]
    return Transfer().fit(people(rng, 2 * size), y, "all", treatment=order // size)


@pytest.mark.parametrize(
    ("scale", "link", "back"),
    [
        ("difference", np.asarray, np.asarray),
        ("ratio", np.log, np.exp),
        ("odds-ratio", logit, np.exp),
    ],
)
def test_an_effect_is_that_function_of_the_arms(scale, link, back):
    arms = TRANSFER.estimate(Mean(), outcome="event")
    result = TRANSFER.estimate(Effect(scale=scale, reference=1), outcome="event")
    by_hand = arms.transform(lambda p: back(link(p[[0, 2]]) - link(p[1])))
    assert_allclose(result.params, by_hand.params)
    assert_allclose(result.conf_int(), by_hand.conf_int(), rtol=1e-3)
    assert_allclose(result.test({0: result.conf_int()[0, 1]}).pvalue, 0.05, atol=0.002)
    assert_allclose(pickle.loads(pickle.dumps(result)).conf_int(), result.conf_int())


def test_ratios_in_a_plain_trial_agree_with_the_two_by_two_table():
    transfer, table = trial([120, 70]), Table2x2([[70, 330], [120, 280]])
    for scale, ends in [
        ("ratio", table.riskratio_confint),
        ("odds-ratio", table.oddsratio_confint),
    ]:
        assert_allclose(transfer.estimate(Effect(scale=scale)).conf_int()[0], ends(), rtol=0.03)


def test_an_arm_with_no_events_leaves_doubt():
    [[low, high]] = trial([20, 0]).estimate(Effect(scale="ratio")).conf_int()
    assert low == 0
    assert 0.15 < high < 0.4  # the exact limit is 0.2
    [[low, high]] = trial([0, 0]).estimate(Effect()).conf_int()
    assert low < -3 / 400 < 3 / 400 < high
    with pytest.raises(InputError, match="ratio is infinite"):
        trial([0, 20]).estimate(Effect(scale="ratio"))
    assert trial([1, 20]).estimate(Effect(scale="ratio")).conf_int()[0, 1] > 100


def test_quantiles_are_compared_tied_or_not():
    result = TRANSFER.estimate(Effect(Quantile(0.5)), outcome=["y", "days"])
    assert_holds(result, [1.2, 2.4, 1, 1])
    assert np.isnan(result.bse).tolist() == [False, False, True, True]


def test_a_table_has_the_users_own_values():
    result = TRANSFER.estimate([Mean(), Effect()], outcome="y", by="sex")
    table = result.to_frame()
    assert table.index[4] == "sex=F: z=2 - z=0: y: mean"
    assert table["arm"].tolist() == [0, 1, 2, 1, 2] * 2
    assert table["reference"].isna().tolist() == [True, True, True, False, False] * 2
    assert table["sex"].tolist() == ["F"] * 5 + ["M"] * 5
    assert_holds(result, [0.4, 1.6, 2.8, 1.2, 2.4] * 2)
    assert result.contrast({3: 1, 8: -1}).test(0).pvalue > 0.002
    lines = tlgee.plot.intervals(result, "z=1 - z=0: y: mean").get_yticklabels()
    assert [each.get_text() for each in lines] == ["sex=F", "sex=M"]


def test_the_only_comparison_takes_the_users_name():
    assert trial([50, 60]).estimate({"risk": Effect()}).names == ["risk"]


def test_a_result_keeps_the_estimand_that_it_was_given():
    inner = Quantile(0.5)
    result = TRANSFER.estimate(Effect(inner), outcome="y")
    inner.q = 0.9
    assert_allclose(pickle.loads(pickle.dumps(result)).params, result.params)


def test_effects_can_be_simulated_and_resumed(tmp_path):
    def draw(rng):
        return *study(300, rng, confounding=0), {"treatment": "z"}

    options = {"truth": 1.2, "methods": ["drw-mi", "drw"], "n_jobs": 1}
    options["checkpoint"] = tmp_path / "study"
    tlgee.simulate(draw, Effect(), reps=20, **options)
    study_of_effects = tlgee.simulate(draw, Effect(), reps=60, **options)
    assert np.all(study_of_effects.performance["coverage"] > 0.85)
    with pytest.raises(InputError, match="estimand"):
        tlgee.simulate(draw, Effect(scale="ratio"), reps=60, **options)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: Effect(scale="log"), "scale must be"),
        (lambda: Effect(Effect()), "cannot hold another"),
        (lambda: Effect(Mean), "must be an instance"),
        (lambda: TRANSFER.estimate(Effect(reference=3)), "one of 0, 1, 2"),
        (lambda: TRANSFER.estimate(Effect(scale="odds-ratio"), outcome="y"), "compares shares"),
        (lambda: TRANSFER.scores(Effect(), 0), "no scores of its own"),
        (lambda: Transfer().fit(SOURCE[COVARIATES], Y, TARGET).estimate(Effect()), "treatment="),
    ],
)
def test_mistakes_are_named(call, message):
    with pytest.raises(InputError, match=message):
        call()


@pytest.mark.parametrize("target", ["sample", "treated", "controls", "all"])
def test_a_tilt_moves_a_normal_effect_by_gamma_times_the_variance(target):
    source, y, other = study(3000)
    transfer = Transfer().fit(source, y, other if target == "sample" else target, treatment="z")
    analysis = transfer.sensitivity(Effect(), [-0.3, 0, 0.3], by="sex")
    assert_allclose(analysis.params[1], transfer.estimate(Effect(), by="sex").params)
    assert_allclose(np.diff(analysis.params, axis=0), 0.3, rtol=0.2)


def test_a_tilt_leaves_seen_outcomes_alone_and_finds_the_tipping_point():
    source, y, _ = study()
    transfer = Transfer().fit(source, y, "treated", treatment="z")
    arms = transfer.sensitivity(Mean(), [0, 0.3]).params
    assert arms[0, 1] == arms[1, 1]
    analysis = transfer.sensitivity(Effect(), scope="sample")
    tipping = analysis.tipping_point(0.8)
    assert tipping < 0
    assert_allclose(analysis.at(tipping).conf_int()[0, 0], 0.8, atol=1e-4)
    assert "z=0 by -gamma" in analysis.summary()
