"""Each replication against the same calls made by hand."""

import numpy as np
import pandas as pd
import pytest

import tlgee
from tlgee.estimands.scorer import METHODS, Scorer


def stream(index, purpose, seed=0):
    return np.random.default_rng(np.random.SeedSequence(seed, spawn_key=(index, purpose)))


def fitted(draw, index, seed=0, **settings):
    data = draw(stream(index, 0, seed))
    transfer = tlgee.Transfer(random_state=stream(index, 1, seed), **settings)
    return transfer.fit(*data[:3], **(data[3] if len(data) > 3 else {}))


def test_a_replication_is_the_fit_with_its_documented_seeds(run):
    estimands, truth = [tlgee.Mean(), tlgee.Quantile(0.5)], [0.3, 0.35]
    template = tlgee.Transfer(n_folds=3, random_state=99)
    methods = ["drw-mi", "source", "drw", "mi"]
    study = run(
        estimand=estimands, truth=truth, transfer=template, methods=methods, reps=3, alpha=0.2,
        n_boot=9, random_state=5,
    )  # fmt: skip
    transfer = fitted(run.draw, 2, seed=5, n_folds=3)
    assert study.estimates.shape == (4, 3, 2)
    assert study.names == ["mean", "q0.5"]
    for k, method in enumerate(methods):
        result = transfer.estimate(estimands, method, n_boot=9)
        test = result.test(truth)
        assert study.estimates[k, 2].tolist() == result.params.tolist()
        assert np.array_equal([study.lower[k, 2], study.upper[k, 2]], result.conf_int(0.2).T)
        recorded = study.statistics[k, 2], study.df[k, 2], study.pvalues[k, 2]
        assert recorded == (test.statistic, test.df, test.pvalue)
    assert np.array_equal(study.el_statistics[:2], study.statistics[:2])
    assert np.isnan(study.overid_pvalues).all()
    with pytest.raises(tlgee.InputError, match="not fitted"):
        template.estimate(estimands)


def test_drw_has_the_likelihood_ratio_of_its_own_scores(run):
    study = run(methods=["drw", "mi"], reps=2)
    nuisances = fitted(run.draw, 1)._nuisances
    (system,) = (
        tlgee.Mean().bind(nuisances.samples).systems(Scorer(nuisances, METHODS["drw"]), None)
    )
    expected = tlgee.el.solve(system.equation.scores(system.to_working(np.array([0.3])))).statistic
    assert study.el_statistics[0, 1] == pytest.approx(expected, rel=1e-6)
    assert np.isnan(study.el_statistics[1]).all()


def test_warp_speed_pools_one_resample_from_each_replication(run):
    study = run(methods="drw", reps=9, alpha=0.25)
    results = [fitted(run.draw, k).estimate(tlgee.Mean(), "drw") for k in range(9)]
    errors = np.ravel([each.analysis.resample_error() for each in results])
    reach = np.sort(np.abs(errors))[7]  # the rank is ceil(0.75 × 10)
    assert study.upper - study.estimates == pytest.approx(np.full((1, 9, 1), reach))
    assert study.estimates - study.lower == pytest.approx(np.full((1, 9, 1), reach))
    distances = np.abs(study.estimates[0] - 0.3)
    assert study.pvalues[0] == pytest.approx((1 + (np.abs(errors) >= distances).sum(axis=1)) / 10)
    # All widths are equal, yet the pooled quantile behind them is uncertain.
    assert study.performance["width_se"][0, 0] > 0.01 * reach


def test_warp_speed_intervals_of_a_share_stay_in_range(run):
    study = run(estimand=tlgee.Cdf(-2.8), truth=0.014, methods="drw", reps=12)
    assert study.lower.min() == 0


def test_over_identification_is_recorded(run):
    moment = tlgee.Moment(lambda X, y, theta: np.c_[y - theta[0], X[:, 1] - theta[0]], [0.0])
    study = run(estimand=moment, reps=2)
    assert study.overid_pvalues[0, 1] == fitted(run.draw, 1).estimate(moment).overid_test().pvalue
    assert "over-identification" in study.summary()


def test_draw_can_give_keywords_of_fit(run):
    def draw(rng):
        return *run.draw(rng), {"weights": (rng.uniform(1, 3, 120), rng.uniform(1, 3, 100))}

    estimate = run(draw=draw, reps=1).estimates[0, 0]
    assert estimate == fitted(draw, 0).estimate(tlgee.Mean()).params
    assert estimate != run(reps=1).estimates[0, 0]


def test_subgroups_are_matched_by_name_when_one_is_absent(run):
    def draw(rng):
        source, y, target = run.draw(rng)
        labels = ["a", "b"] if rng.random() < 0.5 else ["b"]
        tables = [
            pd.DataFrame({"x": x[:, 0], "g": rng.choice(labels, len(x))}) for x in (source, target)
        ]
        return tables[0], y + 100 * (tables[0].g == "b"), tables[1]

    study = run(draw=draw, by="g", truth={"g=b: mean": 100.3, "g=a: mean": 0.3}, reps=8)
    absent = study.failed[0, :, 1]
    assert 0 < absent.sum() < 8
    assert np.abs(study.estimates[0, :, 0] - 100.3).max() < 10
    assert np.abs(study.estimates[0, ~absent, 1] - 0.3).max() < 10
    assert all(error.startswith("g=a: mean") for error in study.errors[0, absent])


def test_outside_estimators_see_the_same_unspoilt_draws(run):
    def vandal(X, y, target):
        y[:] = 0
        return 0, -1, 1

    methods = [("vandal", vandal), ("plain", lambda X, y, T: (y.mean(), -9, 9)), "source"]
    study = run(methods=methods)
    assert study.estimates[1] == pytest.approx(study.estimates[2])
    assert len(np.unique(study.estimates[1])) == 6


def test_failures_are_rows_that_count_against_coverage(run):
    def draw(rng):
        data = run.draw(rng)
        if data[1][0] > 0.5:
            raise RuntimeError("no data today")
        return data

    def fragile(X, y, target):
        return (np.nan, 0, 1) if y[1] > 0.5 else (0.3, 0, 1)

    study = run(draw=draw, methods=["drw-mi", ("fragile", fragile)], reps=20)
    y = np.array([run.draw(stream(k, 0))[1] for k in range(20)])
    no_data, no_answer = y[:, 0] > 0.5, (y[:, :2] > 0.5).any(axis=1)
    assert 0 < no_data.sum() < no_answer.sum() < 20
    assert np.array_equal(study.failed[..., 0], [no_data, no_answer])
    assert np.array_equal(study.errors != "", [no_data, no_answer])
    assert study.performance["coverage"][1, 0] == pytest.approx(1 - no_answer.mean())
    assert study.performance["rejection"][1, 0] == 0
    assert f"in {no_data.sum()} of 20: RuntimeError: no data today" in study.summary()


def test_a_study_in_which_everything_fails_says_so(run):
    with pytest.warns(UserWarning, match="Every replication of .* failed.*nowhere"):
        study = run(by="nowhere", methods=["drw-mi", "drw"], reps=12)
    assert study.performance["coverage"].tolist() == [[0], [0]]
    assert "nowhere" in study.summary()


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"draw": 3}, "draw must be a function"),
        ({"draw": lambda rng: (1, 2)}, "tuple of 2 items"),
        ({"estimand": tlgee.Mean}, r"write Mean\(\)"),
        ({"truth": [1, 2]}, "truth has 2 values"),
        ({"truth": np.nan}, "truth must be a finite"),
        ({"null": [1, 2]}, "null has 2 values"),
        ({"reps": 0}, "reps must"),
        ({"reps": 10**12}, "fewer reps"),
        ({"alpha": 5}, "alpha must"),
        ({"n_boot": 1}, "n_boot must"),
        ({"n_jobs": 0}, "n_jobs must"),
        ({"progress": "yes"}, "progress"),
        ({"transfer": tlgee.Transfer}, "transfer must"),
        ({"methods": ["ipw"]}, "not 'ipw'"),
        ({"methods": []}, "one or more"),
        ({"methods": ["mi", "mi"]}, "each once"),
        ({"methods": [("mi", len)]}, "built-in"),
        ({"methods": [("own", lambda *data: 1.0)]}, r"own must return \(estimate, low, high\)"),
        ({"checkpoint": 3}, "path of a file"),
    ],
)
def test_a_mistaken_call_is_named(run, change, message):
    with pytest.raises(tlgee.InputError, match=message):
        run(**change)


def test_progress_shows_the_time_left_only_when_asked(run, capsys):
    run()
    assert capsys.readouterr().err == ""
    run(progress=True)
    shown = capsys.readouterr().err
    assert "6/6" in shown
    assert "<00:00" in shown
