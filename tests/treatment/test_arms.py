"""Each arm's answer, for each kind of target."""

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.linear_model import LinearRegression, LogisticRegression

import tlgee
from tlgee import Effect, InputError, Margins, Mean, OverlapError, Quantile, Transfer
from trials import COVARIATES, assert_holds, mean_under, people, study

SOURCE, Y, TARGET = study()
Z = SOURCE["z"].to_numpy()
ROWS = {"treated": Z == 1, "controls": Z == 0, "all": Z >= 0}


def fit(target=TARGET, source=SOURCE, y=Y, **options):
    return Transfer(**options).fit(source, y, target, treatment="z")


def test_each_arm_is_carried_to_the_target_and_the_plain_comparison_is_not():
    transfer = fit()
    result = transfer.estimate(Mean())
    assert result.names == ["z=0: mean", "z=1: mean"]
    assert_holds(result, [0.4, 1.6])
    assert result.cov_params()[0, 1] > 0.2 * result.bse.prod()  # they share the target's error
    plain = transfer.estimate(Effect(), "source")
    assert_allclose(plain.params, Y[Z == 1].mean() - Y[Z == 0].mean())
    assert plain.conf_int()[0, 0] > 1.5


def test_the_effect_on_all_is_the_augmented_weighting_estimator():
    transfer = fit("all")
    scores = []
    for arm in (0, 1):
        own = transfer._nuisances.in_arm(arm).about(transfer._nuisances.samples.outcome)
        mean, weights = own.laws[0].mean[: len(Y)], (arm == Z) * transfer.ratio_
        scores.append(mean + own.second_order.factors * weights / weights.mean() * (Y - mean))
    gaps, result = scores[1] - scores[0], transfer.estimate(Effect())
    assert_allclose(result.params, gaps.mean())
    [corrections] = result.corrections.values()
    factor = np.prod([each.factor for each in corrections if each.rule == "learners' error"])
    assert_allclose(result.bse, factor * gaps.std() / len(Y) ** 0.5, rtol=0.005)


@pytest.mark.parametrize("target", ROWS)
@pytest.mark.parametrize(
    "options",
    [
        {},
        {"n_repeats": 2, "kappa": 20},
        {"imputer": tlgee.KernelImputer(), "ratio": tlgee.DivergenceRatio(tlgee.Sieve("test"))},
        {"n_folds": 1, "corrections": False},
        {
            "ratio": tlgee.ClassifierRatio(LogisticRegression()),
            "imputer": tlgee.ModelImputer(LinearRegression()),
        },
    ],
)
def test_the_sources_own_rows_are_a_target(target, options):
    transfer, own = fit(target, **options), SOURCE[ROWS[target]]
    truth = np.mean(mean_under(1, own) - mean_under(0, own))
    for scope in ("population", "sample"):
        result = transfer.estimate(Effect(), scope=scope)
        assert_holds(result, truth)
        assert result.bse[0] < 0.1


def test_an_arm_that_is_the_target_is_just_its_rows():
    result, own = fit("treated").estimate([Mean(), Quantile(0.5)]), Y[Z == 1]
    assert_allclose(result.params[1::2], [own.mean(), np.quantile(own, 0.5, method="inverted_cdf")])
    assert_allclose(result.bse[1], own.std(ddof=1) / len(own) ** 0.5)


def test_a_randomised_trial_shares_one_ratio():
    source, y, target = study(confounding=0)
    transfer = fit(target, source, y)
    whole = np.exp(transfer.diagnostics().log_ratios[0])
    assert_allclose(np.median(np.abs(np.log(transfer.ratio_ / whole))), 0, atol=0.05)


def test_a_known_ratio_is_joined_to_each_arms_chance():
    known = tlgee.KnownRatio(lambda X: np.exp(0.4 * X["age"] - 0.08))
    assert_holds(fit(ratio=known).estimate(Effect(), "drw", n_boot=20), 1.2)


def test_a_small_arm_borrows_what_the_others_show():
    rng = np.random.default_rng(1)
    X, z = rng.normal(size=(2000, 6)), np.arange(2000) < 40
    y = np.sin(2 * X).sum(axis=1) + z + 0.3 * rng.normal(size=2000)
    result = Transfer().fit(X, y, "all", treatment=z).estimate(Effect())
    assert_holds(result, 1)
    assert result.bse[0] < y.std() / 40**0.5 / 2


def test_an_arm_borrows_a_value_that_is_an_outlier_in_it_alone():
    rng = np.random.default_rng(0)
    X, z = rng.normal(size=(1000, 4)), np.arange(1000) < 300
    is_coded = (np.arange(1000) == 0) | (np.arange(1000) >= 920)
    X[is_coded, 1] = 99
    y = X[:, 0] + z - 1000 * is_coded + rng.normal(size=1000)
    result = Transfer().fit(X, y, "all", treatment=z).estimate(Effect(), scope="sample")
    # The coded rows, if their outcome were ignored in the treated arm, would add 80.
    assert abs(result.params[0] - 1) < 8
    assert_holds(result, 1)


def test_margins_adjust_for_a_confounder_that_they_do_not_list():
    result = fit(Margins({"age": 0.2}, size=400)).estimate(Effect())
    assert_holds(result, 1.1)
    exact, older = (fit(Margins({"age": age})).estimate(Effect()) for age in (0.2, 0.21))
    slope = (older.params - exact.params) / 0.01
    assert_allclose(result.bse**2 - exact.bse**2, slope**2 / 400, rtol=0.25)


def test_cells_give_what_their_rows_do():
    source, target = (each.round({"age": 0, "stage": 0}) for each in (SOURCE, TARGET))
    cells = target.groupby(COVARIATES, as_index=False).size()
    grouped = Transfer().fit(source, Y, cells, counts="size", treatment="z")
    for scope in ("population", "sample"):
        one, other = (t.estimate(Effect(), scope=scope) for t in (grouped, fit(target, source)))
        assert_allclose(one.conf_int(), other.conf_int(), atol=0.4 * other.bse[0])


def test_clusters_that_were_randomised_whole_are_the_units():
    rng, clusters = np.random.default_rng(2), np.arange(1200) // 40
    X, z = people(rng, 1200), clusters % 2
    y = mean_under(z, X) + rng.normal(size=1200) + rng.normal(size=30)[clusters]
    result = Transfer().fit(X, y, "all", treatment=z, clusters=clusters).estimate(Effect())
    assert 0.7 < result.bse[0] / (4 / 30) ** 0.5 < 1.4
    with pytest.raises(InputError, match="Arm treatment=1 has too few clusters"):
        Transfer().fit(X, y, "all", treatment=1 * (clusters == 0), clusters=clusters)


def test_rows_that_drift_in_their_covariates_do_not_cost_an_effect():
    rng = np.random.default_rng(3)
    X = people(rng, 2000)
    X["stage"] += np.convolve(rng.normal(size=2049), np.ones(50), "valid") / 4
    z = rng.integers(2, size=2000)
    transfer = Transfer().fit(X, mean_under(z, X) + rng.normal(size=2000), "all", treatment=z)
    assert "long-run variance" in transfer.estimate(Mean()).summary()
    assert "long-run variance" not in transfer.estimate(Mean(), scope="sample").summary()
    assert "long-run variance" not in transfer.estimate(Effect()).summary()


def test_an_arm_that_misses_part_of_the_target_is_named_and_trimmed_for_all():
    kept = (Z == 0) | (SOURCE["sex"] == "F")
    with pytest.raises(OverlapError, match="Arm z=1: In column 'sex'") as caught:
        fit(TARGET, SOURCE[kept], Y[kept])
    assert not caught.value.report.arms[0].overlap.failures
    for target, rows in [(TARGET, TARGET), ("all", SOURCE[kept])]:
        transfer = fit(target, SOURCE[kept], Y[kept], overlap="trim")
        covered = transfer.diagnostics().kept
        assert not covered[rows["sex"] == "M"].any()
        assert covered[rows["sex"] == "F"].mean() > 0.9
        result = transfer.estimate(Mean())
        assert_holds(result, [mean_under(arm, rows[covered]).mean() for arm in (0, 1)])
        assert "every arm covers" in result.summary()


def test_a_question_that_one_arm_never_had_is_declined_alone():
    result = fit(y=pd.DataFrame({"y": Y, "liking": np.where(Z, Y, np.nan)})).estimate(Effect())
    assert np.isfinite(result.params).tolist() == [True, False]
    assert "z=0: liking" in result.notes["z=1 - z=0: liking: mean"]


def test_each_arms_weights_match_the_target():
    weights = fit().calibrated_weights()
    for arm in (0, 1):
        own = weights[arm == Z]
        assert_allclose(own.sum(), len(TARGET))
        assert_allclose(np.average(SOURCE["age"][arm == Z], weights=own), TARGET["age"].mean())


def test_the_diagnostics_and_the_plot_show_each_arm():
    report = fit().diagnostics()
    for arm, own in report.arms.items():
        gap = TARGET["stage"].mean() - SOURCE["stage"][arm == Z].mean()
        assert_allclose(own.balance["stage"][0], gap, atol=0.02)
        assert abs(own.balance["stage"][1]) < 0.15
    assert report.to_frame().loc["stage", "arm"].tolist() == [0, 1]
    assert "z=1 after" in report.summary()
    lines = [each.get_text() for each in tlgee.plot.balance(report).get_yticklabels()]
    assert {"stage, z=0", "stage, z=1"} <= set(lines)


def test_draws_scores_and_new_targets_keep_the_arms():
    transfer = fit()
    assert_allclose(transfer.impute(20, arm=1).mean(), 1.6, atol=0.2)
    scores = transfer.scores(Mean(), transfer.estimate(Mean()).params)
    assert_allclose(scores.mean(axis=0), 0, atol=1e-12)
    assert not scores[: len(Z)][Z == 0, 1].any()
    again = transfer.retarget("treated").estimate(Effect())
    assert_allclose(again.params, fit("treated").estimate(Effect()).params, atol=1e-3)


@pytest.mark.parametrize(
    "arms",
    [
        Z == 1,
        Z + 1.0,
        np.where(Z, "drug", "placebo"),
        pd.Categorical.from_codes(Z, ["usual", "new"]),
        pl.Series(np.where(Z, "new", "usual"), dtype=pl.Enum(["usual", "new"])),
    ],
)
def test_the_treated_are_found_however_arms_are_coded(arms):
    transfer = Transfer().fit(SOURCE[COVARIATES], Y, "treated", treatment=arms)
    assert_array_equal(
        transfer.estimate(Mean(), scope="sample").bse == 0,
        [0, 1][:: -1 if "drug" in list(arms) else 1],
    )


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: fit("treated", SOURCE.assign(z=np.where(Z, "a", "b"))), "are the controls"),
        (lambda: fit("everyone"), "'treated'"),
        (lambda: fit(source=SOURCE.assign(z=1)), "from 2 to 20 arms"),
        (lambda: fit(source=SOURCE.assign(z=Y)), "Cut a dose"),
        (lambda: fit(source=SOURCE.assign(z=np.where(Z, 1, np.nan))), "is missing"),
        (lambda: fit(source=SOURCE.assign(z=SOURCE.index < 4)), "z=True has 4 rows"),
        (lambda: fit(Margins({"z": 0.5})), "cannot have a margin"),
        (lambda: fit("all").estimate(Mean(), by="z"), "is the treatment"),
        (lambda: fit(Margins({"age": 0.1})).estimate(Mean(), "drw"), "Margins have none"),
        (lambda: fit().impute(), "arm must be one of 0, 1"),
        (lambda: Transfer().fit(SOURCE, Y, "all"), "give treatment="),
        (lambda: Transfer().fit(SOURCE, Y, "all", covariates="z", treatment="z"), "covariates="),
        (lambda: Transfer().fit(SOURCE, Y, "all", treatment="z", counts="n"), "no counts"),
        (lambda: Transfer().fit(np.c_[Y**2, Z], Y, Y**2, treatment=1), "pass its values"),
        (
            lambda: fit(
                imputer=tlgee.SamplerImputer(lambda X, k, rng: np.zeros((len(X), k)))
            ).estimate(Mean()),
            "one arm",
        ),
    ],
)
def test_mistakes_are_named(call, message):
    with pytest.raises(InputError, match=message):
        call()
