"""Each parameter is judged by the rows that it rests on, however the question is put."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import stats

import tlgee
from helpers import covers, factors, held
from tlgee import OLS, InputError, Mean, Moment, OverlapError, Quantile, Transfer

# Each asks for the mean of y where the column "inside" is true, as its last parameter.
ROUTES = {
    "by": lambda transfer: transfer.estimate(Mean(), by="inside"),
    "where": lambda transfer: transfer.estimate([Mean(), Mean(where=lambda X, y: X["inside"])]),
    "moment": lambda transfer: transfer.estimate(
        [Mean(), Moment(lambda X, y, theta: X["inside"] * (y - theta[0]), 0)]
    ),
    "term": lambda transfer: transfer.estimate(OLS("0 + I(1 - inside) + inside")),
}
routes = pytest.mark.parametrize("ask", ROUTES.values(), ids=ROUTES)


def tables(source_rows, target_rows, seed=0, rows=1500):
    """The mean of y is 1 in the target, inside the subgroup and out."""
    rng = np.random.default_rng(seed)
    source, target = (
        pd.DataFrame(
            {"x": rng.uniform(0, 2, rows), "inside": 1.0 * (rng.permutation(rows) < count)}
        )
        for count in (source_rows, target_rows)
    )
    return source, source["x"] + rng.normal(0, 0.5, rows), target


@routes
def test_an_ordinary_subgroup_gets_one_answer_by_every_route(ask):
    transfer = Transfer().fit(*tables(150, 250))
    result, expected = ask(transfer), ROUTES["by"](transfer)
    assert result.params[-1] == pytest.approx(expected.params[-1], abs=1e-9)
    assert_allclose(result.conf_int()[-1], expected.conf_int()[-1], atol=0.1 * expected.bse[-1])
    assert expected.bse[-1] == pytest.approx((0.25 / 150 + 1 / 3 / 250) ** 0.5, rel=0.15)


@routes
def test_a_subgroup_beyond_its_own_source_is_declined_alone(ask):
    source, y, target = tables(100, 50)
    source["x"] /= (
        1 + 3 * source["inside"]
    )  # other rows have its target's values, but its own do not
    target["x"] = np.where(target["inside"], 1 + target["x"] / 2, target["x"])
    result = ask(Transfer().fit(source, y, target))
    assert "does not cover" in result.notes[result.names[-1]]
    assert np.isnan([result.params[-1], result.bse[-1], *result.conf_int()[-1]]).all()
    assert np.isfinite(result.conf_int()[0]).all()


@routes
def test_two_source_rows_are_too_few(ask):
    for seed in range(5):
        result = ask(Transfer().fit(*tables(2, 20, seed)))
        assert list(result.notes) == result.names[-1:]
        assert "Too few rows" in result.notes[result.names[-1]]


@routes
def test_a_subgroup_in_one_cluster_is_declined(ask):
    source, y, target = tables(40, 40)
    others = np.arange(1500) % 30
    clusters = np.where(source["inside"], 30, others), 31 + others
    result = ask(Transfer().fit(source, y, target, clusters=clusters))
    assert list(result.notes) == result.names[-1:]
    assert "cluster" in result.notes[result.names[-1]]


@routes
@pytest.mark.parametrize(("no", "yes"), [(0, 1), (0, 100), (2, 1)])
def test_no_events_get_exact_limits_in_any_coding(ask, no, yes):
    source, y, target = tables(30, 1000)
    events = (y > 2) & (source["inside"] == 0)
    ratio = tlgee.KnownRatio(lambda X: np.where(X["inside"], 1000 / 30, 500 / 1470))
    result = ask(Transfer(ratio=ratio).fit(source, np.where(events, yes, no), target))
    shares = np.sort((result.conf_int()[-1] - no) / (yes - no))
    assert shares[1] == pytest.approx(stats.beta.isf(0.025, 1, 30), abs=0.025)
    assert "few events" in factors(result, -1)


def test_an_amount_that_is_seldom_paid_is_covered():
    def ask(rng):
        source, _, target = tables(80, 80, rng, 800)
        claims = (rng.random(800) < 0.02) * rng.gamma(2, 500, 800)
        return ROUTES["by"](Transfer().fit(source, claims, target))

    assert held(ask, 20, 30)[0] >= 28


def test_if_nothing_is_left_it_is_an_error():
    source, y, target = tables(100, 50)
    target["x"] += 5 * target["inside"]
    transfer = Transfer().fit(source, y, target)
    with pytest.raises(OverlapError, match="beyond the source's range of 'x'") as caught:
        transfer.estimate(Mean(where=lambda X, y: X["inside"]))
    assert caught.value.report is transfer.diagnostics()
    with pytest.raises(InputError, match="Too few rows: the source has 7"):
        Transfer().fit(*tables(7, 50)).estimate(Mean(where=lambda X, y: X["inside"]))


def test_extrapolation_answers_all_the_same_and_leaves_other_subgroups_alone():
    source, y, target = tables(600, 400)
    target["x"] += 5 * target["inside"]
    result = ROUTES["by"](Transfer(overlap="extrapolate").fit(source, y, target))
    assert covers(result, [1, 6], 0.05)
    assert result.bse[0] == pytest.approx((0.25 / 900 + 1 / 3 / 1100) ** 0.5, rel=0.15)


@pytest.mark.parametrize("method", ["drw-mi", "drw", "mi"])
@pytest.mark.parametrize("lack", ["level", "missing"])
def test_a_small_unseen_part_widens_by_the_outcomes_spread(method, lack):
    source, y, target = tables(0, 0, rows=3000)
    unseen = np.random.default_rng(1).permutation(3000) < 120
    source["k"], target["k"] = "old", np.where(unseen & (lack == "level"), "new", "old")
    target["x"] = target["x"].mask(unseen & (lack == "missing"))
    result = Transfer().fit(source, y, target).estimate(Mean(), method, n_boot=30)
    added = result.bse[0] * (1 - factors(result)["unsupported part"] ** -2) ** 0.5
    assert added == pytest.approx(0.04 * 2**0.5 * y.std(), rel=0.2)


def test_an_unseen_part_moves_a_quantile_only_by_its_share():
    source, y, target = tables(0, 0, rows=3000)
    source["k"], target["k"] = "old", np.where(np.arange(3000) % 25, "old", "new")
    transfer = Transfer().fit(source, y, target)
    low, high = transfer.estimate(Quantile(0.5)).conf_int()[0]
    assert 0.5 - 0.1 < np.mean(y <= low) < 0.5 - 0.04 < 0.5 + 0.04 < np.mean(y <= high) < 0.5 + 0.1


@pytest.mark.parametrize(
    ("curve", "usual"), [(np.square, 1), (np.exp, np.exp(0.5)), (lambda x: -4 * x, 0)]
)
def test_a_few_rows_far_out_where_the_outcome_is_steep(curve, usual):
    def ask(rng):
        x, target = rng.normal(size=(2, 1500))
        target[rng.random(1500) < 0.01] = 5.5
        return Transfer().fit(x, curve(x) + rng.normal(size=1500), target).estimate(Mean())

    assert held(ask, 0.99 * usual + 0.01 * curve(5.5), 20)[0] >= 18


def test_a_wild_value_of_a_column_that_does_not_matter_costs_nothing():
    source, y, target = tables(0, 0)
    source["z"], target["z"] = np.random.default_rng(1).normal(size=(2, 1500))
    expected = Transfer().fit(source, y, target).estimate(Mean()).bse
    target.loc[3, "z"] = 999_999
    assert_allclose(Transfer().fit(source, y, target).estimate(Mean()).bse, expected, rtol=0.03)


@pytest.mark.parametrize("side", [0, 1], ids=["source", "target"])
@pytest.mark.parametrize("heavy", ["weights", "clusters"])
def test_one_heavy_unit_is_covered(heavy, side):
    def ask(rng):
        pair = [None, None] if heavy == "weights" else [np.arange(600), 600 + np.arange(600)]
        big = rng.permutation(600) < (1 if heavy == "weights" else 300)
        pair[side] = 1 + 250 * big if heavy == "weights" else np.where(big, -1, pair[side])
        return Transfer().fit(*tables(0, 0, rng, 600), **{heavy: tuple(pair)}).estimate(Mean())

    assert held(ask, 1, 30)[0] >= 27


def test_a_subgroup_gets_its_due_weight_though_the_ratio_misses_it():
    source, y, target = tables(50, 100)

    class FlatRatio:
        def fit(self, X_source, X_target):
            pass

        def predict(self, X):
            return np.ones(len(X))

    blind = tlgee.SamplerImputer(lambda X, size, rng: np.outer(X["x"], np.ones(size)))
    transfer = Transfer(ratio=FlatRatio(), imputer=blind).fit(
        source, y + 3 * source["inside"], target
    )
    assert covers(ROUTES["by"](transfer), [1, 4])
    assert covers(transfer.estimate(OLS(["x", "inside"])), [0, 1, 3])


def test_the_seed_does_not_decide_whether_a_few_trainees_speak_for_a_nation():
    from causaldata import cps_mixtape, nsw_mixtape

    trainees, nation = nsw_mixtape.load_pandas().data, cps_mixtape.load_pandas().data
    columns = ["age", "educ", "black", "hisp", "marr", "nodegree", "re74", "re75"]
    trainees = trainees[trainees["treat"] == 1]
    for seed in range(100, 106):
        with pytest.raises(OverlapError):
            Transfer(random_state=seed).fit(trainees[columns], trainees["re78"], nation[columns])


def test_one_outlier_at_the_edge_is_no_steep_trend():
    rng = np.random.default_rng(0)
    x, target = rng.normal(size=(2, 1500))
    y = rng.normal(size=1500)
    y[x.argmax()], target[:3] = 25, 2 * x.max()
    assert "unsupported part" not in factors(Transfer().fit(x, y, target).estimate(Mean()))


@pytest.mark.parametrize("top_code", [80, 76])
def test_step_past_the_source_range_is_widened_and_covered(top_code):
    rng = np.random.default_rng(0)
    source, target = (rng.integers(20, top_code + 6, (6000, 1)).clip(max=80) for _ in "st")
    target = np.where(target >= top_code, 81, target)
    result = (
        Transfer().fit(source, source[:, 0] / 20 + rng.normal(size=6000), target).estimate(Mean())
    )
    assert factors(result)["unsupported part"] > 2
    assert covers(result, [target.mean() / 20])


def test_one_outlying_target_value_in_a_predictive_column_adds_no_variance():
    source, y, target = tables(0, 0)
    target.loc[3, "x"] = 30
    assert "unsupported part" not in factors(Transfer().fit(source, y, target).estimate(Mean()))


def test_errors_of_unseen_levels_are_independent():
    source, y, target = tables(0, 0, rows=3000)
    index = np.random.default_rng(1).permutation(3000)
    source["k"] = [f"old {code}" for code in index % 200]
    target["k"] = np.where(index < 360, [f"new {code}" for code in index % 4], source["k"])
    result = Transfer().fit(source, y, target, covariates=["x", "k"]).estimate(Mean())
    added = result.bse[0] * (1 - factors(result)["unsupported part"] ** -2) ** 0.5
    # Four levels of 3% each. One level of 12% would give twice this.
    assert 0.9 < added / (0.06 * 2**0.5 * y.std()) < 1.5
