"""Inputs that trip similar libraries, under the default learners."""

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats

import tlgee
from helpers import covers, shifted, signal
from tlgee import (
    GLM,
    IV,
    OLS,
    Cdf,
    ConvergenceError,
    InputError,
    Mean,
    Moment,
    Quantile,
    QuantileRegression,
    Variance,
)

SOURCE, Y, TARGET = shifted(600, 500)
QUESTIONS = [Mean(), Quantile(0.5), Variance(), OLS(["b"]), QuantileRegression(["b"])]


def answer(source=SOURCE, y=Y, target=TARGET, estimand=QUESTIONS, **options):
    return tlgee.Transfer().fit(source, y, target, **options).estimate(estimand)


def changed(change, estimand=QUESTIONS, **options):
    return answer(change(SOURCE), Y, change(TARGET), estimand, **options)


@pytest.fixture(scope="module")
def clean():
    return answer()


def assert_near(result, clean, errors, origin=0.0, unit=1.0):
    """Estimates and ends agree to so many standard errors, once the units are undone."""
    moved = np.column_stack([result.params, result.conf_int()]).T
    expected = np.column_stack([clean.params, clean.conf_int()]).T
    assert np.abs(((moved - origin) / unit - expected) / clean.bse).max() < errors


class TestTheSameAnswer:
    @pytest.mark.parametrize(
        "change",
        [
            pl.from_pandas,
            pa.Table.from_pandas,
            lambda X: X.convert_dtypes(),
            lambda X: X.set_axis(["row"] * len(X)),
        ],
        ids=["polars", "arrow", "nullable", "repeated index"],
    )
    def test_containers(self, clean, change):
        assert_near(changed(change), clean, 1e-6)

    def test_target_columns_in_another_order_with_extras(self, clean):
        assert_near(answer(target=TARGET.iloc[:, ::-1].assign(extra=1)), clean, 1e-6)

    def test_levels_listed_in_another_order(self, clean):
        levels = pd.CategoricalDtype(["west", "north", "east"])
        source, target = SOURCE.astype({"group": "category"}), TARGET.astype({"group": levels})
        assert_near(answer(source, Y, target), clean, 1e-6)

    def test_array_layouts_and_that_inputs_are_left_alone(self):
        def read_only(values):
            values = values.copy()
            values.flags.writeable = False
            return values

        estimands = [Mean(), OLS([1]), Moment(lambda X, y, t: y * X[:, 0] - t[0], 0)]
        arrays = SOURCE[["a", "b"]].to_numpy().copy(), Y[:, None], TARGET[["a", "b"]].to_numpy()
        originals, expected = [each.copy() for each in arrays], answer(*arrays, estimands)
        for layout in (np.asfortranarray, read_only, lambda each: each.repeat(2, axis=0)[::2]):
            assert_near(answer(*map(layout, arrays), estimands), expected, 1e-6)
        assert all(map(np.array_equal, arrays, originals, strict=True))
        flat = answer(arrays[0][:, 0], Y, arrays[2][:, 0], OLS([0]))
        assert_near(flat, answer(arrays[0][:, :1], Y, arrays[2][:, :1], OLS([0])), 1e-6)

    @pytest.mark.parametrize(("shift", "scale"), [(1e9, 1), (0, 1e-8), (-1e9, 1e8)])
    def test_the_outcomes_units(self, clean, shift, scale):
        origin, unit = shift * np.array([1, 1, 0, 1, 0, 1, 0]), scale ** np.array([1.0] * 7)
        unit[2] = scale**2
        assert_near(answer(y=shift + scale * Y), clean, 0.1, origin, unit)

    @pytest.mark.parametrize(("shift", "scale"), [(1e9, 1), (0, 1e-8), (0, 1e8)])
    def test_a_covariates_units(self, shift, scale):
        estimands = [Mean(), OLS(["b"]), QuantileRegression(["b"]), IV(["b"], ["b", "z"])]
        slopes = np.eye(7)[::2]
        result = changed(lambda X: X.assign(b=shift + scale * X["b"]), estimands).contrast(slopes)
        expected = answer(estimand=estimands).contrast(slopes)
        assert_near(result, expected, 0.1, unit=1 / np.array([1, scale, scale, scale]))

    @pytest.mark.parametrize("scales", [(1e-8, 1e-8), (1e8, 1e8), (1e-8, 1e8)])
    def test_the_scores_units(self, scales):
        def moments(scales):
            return Moment(lambda X, y, t: np.column_stack([y - t, (y <= t) - 0.5]) * scales, 0)

        assert_near(answer(estimand=moments(scales)), answer(estimand=moments(1)), 0.1)

    def test_the_weights_units(self):
        rng = np.random.default_rng(0)
        source, target = rng.uniform(1, 3, 600), rng.uniform(1, 3, 500)
        expected = answer(weights=(source, target))
        assert_near(answer(weights=(1e-6 * source, 1e-6 * target)), expected, 0.01)

    @pytest.mark.parametrize("extra", [lambda X: 7.0, lambda X: "same", lambda X: X["a"]])
    def test_a_constant_or_duplicated_covariate(self, clean, extra):
        assert_near(changed(lambda X: X.assign(extra=extra)), clean, 1)

    def test_two_identical_calls(self, clean):
        assert_array_equal(answer().conf_int(simultaneous=True), clean.conf_int(simultaneous=True))


class TestARightAnswer:
    def test_missingness_is_information(self):
        source, y, target = shifted(2000, 2000)
        gaps = np.arange(2000) % 10 < 1, np.arange(2000) % 10 < 3
        source.loc[gaps[0], "z"], target.loc[gaps[1], "z"] = np.nan, np.nan
        assert covers(answer(source, y + 5 * gaps[0], target, Mean()), 1.4 + 5 * 0.3)

    def test_dates_are_time(self):
        def dated(X):
            days = pd.to_timedelta(np.round(100 * X["a"]), "D")
            return X.assign(a=pd.Timestamp("2020-06-01") + days)

        result = changed(dated, Mean())
        assert covers(result, 1.4)
        assert not covers(result, Y.mean(), 0.05)

    def test_thousands_of_unshifted_levels(self):
        (source, y, target), rng = shifted(4000, 4000), np.random.default_rng(1)
        for X in (source, target):
            X["town"] = [f"town {k}" for k in rng.integers(0, 3000, 4000)]
        result = answer(source, y, target, Mean())
        assert covers(result, 1.4)
        assert result.bse[0] < 0.05

    @pytest.mark.parametrize("method", ["drw-mi", "drw", "mi"])
    @pytest.mark.parametrize(("in_source", "in_target"), [(3, 30), (30, 2), (30, 0), (0, 3)])
    def test_a_subgroup_with_too_few_rows(self, method, in_source, in_target):
        source, target = SOURCE.copy(), TARGET.copy()
        source.loc[: in_source - 1, "group"], target.loc[: in_target - 1, "group"] = "z", "z"
        transfer = tlgee.Transfer().fit(source, Y, target, covariates=["a", "b"])
        result = transfer.estimate([Mean(), Quantile(0.5)], method, by="group", n_boot=3)
        for values in (result.params, result.bse, *result.conf_int(simultaneous=True).T):
            assert np.isnan(values).tolist() == [False] * 6 + [True] * 2
        assert list(result.notes) == ["group=z: mean", "group=z: q0.5"]
        assert "Too few rows" in result.summary()
        assert "Too few rows" in result.to_frame()["note"].iloc[6]
        assert np.isnan(result.contrast({6: 1, 2: -1}).params[0])
        assert 0 < result.test({2: 1.4, 4: 1.4}).pvalue <= 1
        with pytest.raises(InputError, match="has no estimate"):
            result.test(0)

    @pytest.mark.parametrize(("n", "m"), [(2000, 200_000), (200_000, 2000)])
    def test_very_unequal_samples(self, n, m):
        source, y, target = shifted(n, m)
        transfer = tlgee.Transfer().fit(source, y, target, covariates=["a", "b"])
        result = transfer.estimate(Mean())
        assert covers(result, 1.4)
        assert result.bse[0] < 0.04
        assert transfer.estimate(Mean(), "drw").params[0] == pytest.approx(1.4, abs=0.15)

    @pytest.mark.parametrize(
        ("outcome", "median"), [("rounded", 1), ("binary", 1), ("zero-heavy", 0), ("count", 1)]
    )
    def test_the_median_of_tied_outcomes(self, outcome, median):
        result = answer(*shifted(600, 500, outcome), Quantile(0.5))
        assert covers(result, median, 0.05)
        assert np.diff(result.conf_int())[0, 0] <= 1

    def test_one_wild_outcome_barely_moves_quantiles(self):
        estimands = [Quantile([0.25, 0.5]), QuantileRegression(["b"])]
        wild = np.where(np.arange(600) == np.argmax(Y), 1e5, Y)
        assert_near(answer(y=wild, estimand=estimands), answer(estimand=estimands), 1)

    @pytest.mark.parametrize("events", [0, 1, 3, 597, 599])
    def test_a_proportion_near_0_or_1(self, events):
        y = stats.rankdata(Y) <= events
        result = answer(y=y, estimand=[Mean(), Cdf(0), Mean(of=lambda X, y: y == 1)])
        low, high = result.conf_int().T
        assert np.all((low >= 0) & (low <= result.params) & (result.params <= high) & (high <= 1))
        assert np.all((high - low > 0.003) & (high - low < 0.05))

    @pytest.mark.parametrize("start", [-1e6, 0, 1.4, 1e6])
    def test_a_custom_moment_with_a_jump(self, start):
        result = answer(estimand=Moment(lambda X, y, theta: (y <= theta) - 0.5, start))
        assert_near(result, answer(estimand=Quantile(0.5)), 0.5)

    def test_a_few_target_rows_in_a_new_level(self):
        target = TARGET.assign(group=TARGET["group"].where(TARGET.index > 2, "south"))
        assert covers(answer(target=target, estimand=[Mean(), Quantile(0.5)]), 1.4)

    def test_a_test_outside_the_hull_has_an_infinite_statistic(self):
        result = tlgee.Transfer().fit(SOURCE, Y, TARGET).estimate(Mean(), "source")
        for value in (Y.min() - 1e-9, Y.max() + 1):
            assert (result.test(value).statistic, result.test(value).pvalue) == (np.inf, 0)

    def test_an_outcome_that_the_terms_fit_exactly(self):
        transfer = tlgee.Transfer().fit(SOURCE, signal(SOURCE), TARGET)
        for method in ("drw-mi", "source"):
            ends = transfer.estimate(OLS(["a", "b"]), method).conf_int()
            assert_allclose(ends.T, [[1, 1, -0.5]] * 2, atol=0.05)


class TestAClearError:
    @pytest.mark.parametrize("sample", [0, 1])
    @pytest.mark.parametrize("count", [1, 3])
    def test_too_few_clusters_for_the_moments(self, sample, count):
        clusters = [np.arange(600), 600 + np.arange(500)]
        clusters[sample] = -1 - clusters[sample] % count
        transfer = tlgee.Transfer(n_folds=1)
        with pytest.raises(InputError, match="cluster"):
            transfer.fit(SOURCE, Y, TARGET, clusters=tuple(clusters)).estimate(OLS(["a", "b"]))

    @pytest.mark.parametrize(("n", "m"), [(30, 500), (600, 30)])
    def test_too_few_rows_for_the_moments(self, n, m):
        transfer = tlgee.Transfer(overlap="extrapolate").fit(SOURCE[:n], Y[:n], TARGET[:m])
        waves = Moment(lambda X, y, t: np.sin(np.outer(y - t, np.arange(1, 41))), 1)
        with pytest.raises(InputError, match="30 rows, too few for 40 moments"):
            transfer.estimate(waves)

    @pytest.mark.parametrize(
        "regression",
        [OLS, QuantileRegression, lambda x: GLM(x, "gaussian"), lambda x: IV(x, [*x, "z"])],
    )
    @pytest.mark.parametrize(
        ("extra", "message"),
        [
            (lambda X: X["a"] - 2 * X["b"], "'c' is collinear with 'a', 'b'"),
            (lambda X: 0.1, "'c' is constant"),
        ],
    )
    def test_collinear_terms(self, regression, extra, message):
        with pytest.raises(InputError, match=message):
            changed(lambda X: X.assign(c=extra), regression(["a", "b", "c"]))

    @pytest.mark.parametrize("method", ["drw-mi", "drw", "mi", "source"])
    @pytest.mark.parametrize(
        ("family", "y"),
        [
            ("binomial", SOURCE["a"] > 0),
            ("binomial", (Y > 1) & (SOURCE["group"] != "west")),
            ("binomial", 0 * Y),
            ("poisson", np.round(Y**2) * (SOURCE["group"] != "east")),
        ],
        ids=["complete", "in one level", "no events", "no counts in one level"],
    )
    def test_separation(self, method, family, y):
        transfer = tlgee.Transfer().fit(SOURCE, y, TARGET)
        with pytest.raises(ConvergenceError, match="separate"):
            transfer.estimate(GLM(["a", "group"], family), method)

    @pytest.mark.parametrize("scale", [1e-200, 1e200])
    def test_units_whose_squares_cannot_be_held(self, scale):
        with pytest.raises(InputError, match="y_source"):
            answer(y=scale * Y)
        with pytest.raises(InputError, match="'c'"):
            changed(lambda X: X.assign(c=scale * X["a"]), OLS(["c"]), covariates=["a"])

    def test_a_request_that_cannot_fit_in_memory(self):
        with pytest.raises(InputError, match=r"500 × 1,000,000,000 numbers, .* GiB"):
            tlgee.Transfer().fit(SOURCE, Y, TARGET).impute(kappa=10**9)
        source, y, target = shifted(4000, 4000)
        for X in (source, target):
            X["town"] = [f"town {k % 1500}" for k in range(4000)]
        with pytest.raises(InputError, match="1,500 terms"):
            answer(source, y, target, OLS(["town"]), covariates=["a"])
