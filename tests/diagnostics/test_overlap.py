import pickle

import numpy as np
import pandas as pd
import pytest

import tlgee
from helpers import factors
from tlgee import Mean, OverlapError, Transfer
from tlgee.designs import DESIGNS


def tables(rows=1000, seed=0):
    rng = np.random.default_rng(seed)

    def table():
        columns = {"a": rng.uniform(-1, 1, rows), "b": rng.uniform(-1, 1, rows)}
        return pd.DataFrame(columns | {"site": rng.choice(["north", "south"], rows)})

    source, target = table(), table()
    return source, source["a"] + rng.normal(size=rows), target


def first_rows(table, share):
    return np.arange(len(table)) < share * len(table)


FAULTS = {
    "moved": ("a", lambda t: t["a"] + 10),
    "partly moved": ("b", lambda t: t["b"] + 10 * first_rows(t, 0.2)),
    "new level": ("site", lambda t: t["site"].mask(first_rows(t, 0.1), "east")),
    "all missing": ("b", lambda t: np.nan),
    "mostly missing": ("site", lambda t: t["site"].mask(first_rows(t, 0.7))),
}


@pytest.mark.parametrize("fault", FAULTS)
def test_a_column_that_the_source_does_not_cover_is_named(fault):
    source, y, target = tables()
    name, change = FAULTS[fault]
    target[name] = change(target)
    with pytest.raises(OverlapError, match=f"column '{name}'.*covariates=") as caught:
        Transfer().fit(source, y, target)
    error = pickle.loads(pickle.dumps(caught.value))
    assert name in error.report.overlap.failures
    assert name in error.report.summary()
    others = [column for column in source if column != name]
    assert np.isfinite(Transfer().fit(source, y, target, covariates=others).estimate(Mean()).bse)


def test_a_target_just_later_than_the_source_is_refused():
    source, y, target = tables()
    source["day"] = pd.Timestamp("2024-01-01") + pd.to_timedelta(np.arange(1000) % 365, "D")
    target["day"] = pd.Timestamp("2025-01-01") + pd.to_timedelta(np.arange(1000) % 7, "D")
    with pytest.raises(OverlapError, match="'day'"):
        Transfer().fit(source, y, target)


def test_a_gap_that_no_single_column_shows_is_refused():
    source, y, target = tables()
    source["b"] = np.abs(source["b"]) * np.sign(source["a"])
    target["b"] = -np.abs(target["b"]) * np.sign(target["a"])
    with pytest.raises(OverlapError, match="almost no rows"):
        Transfer().fit(source, y, target)


@pytest.mark.parametrize("name", DESIGNS)
@pytest.mark.parametrize("size", [100, 400])
def test_ordinary_data_is_not_refused(name, size):
    for seed in range(3):
        assert (
            not Transfer().fit(*DESIGNS[name](size, size).draw(seed)).diagnostics().overlap.failures
        )


def test_unseen_levels_of_a_column_with_thousands_are_expected():
    source, y, target = tables(2000)
    rng = np.random.default_rng(1)
    for table in (source, target):
        table["postcode"] = [f"P{code}" for code in rng.integers(3000, size=2000)]
    transfer = Transfer().fit(source, y, target)
    assert transfer.diagnostics().overlap.outside["postcode"] > 0.4
    assert "unsupported part" not in factors(transfer.estimate(Mean()))


def test_a_few_rows_in_a_new_level_are_counted():
    source, y, target = tables()
    target.loc[:4, "site"] = "east"
    assert Transfer().fit(source, y, target).diagnostics().overlap.outside == {
        "site": pytest.approx(0.005)
    }


def test_rows_of_zero_weight_cover_nothing():
    source, y, target = tables()
    with pytest.raises(OverlapError, match="'north'"):
        Transfer().fit(source, y, target, weights=(source["site"] == "south", None))


def test_trimming_answers_for_the_covered_part_and_says_so():
    source, y, target = tables(4000)
    moved = first_rows(target, 0.4)
    target["a"] += 10 * moved
    transfer = Transfer(overlap="trim").fit(source, y, target)
    result, report = transfer.estimate(Mean()), transfer.diagnostics()
    np.testing.assert_array_equal(report.kept, ~moved)
    assert report.covered_share == pytest.approx(0.6)
    assert abs(result.params[0]) < 3 * result.bse[0] < 0.1
    assert "60.0% of the target" in result.summary()
    assert transfer.impute(2).shape == (2400, 2)
    assert transfer.retarget(target[~moved]).diagnostics().covered_share == 1


def test_trimming_to_nothing_is_refused():
    source, y, target = tables()
    with pytest.raises(OverlapError, match="too little"):
        Transfer(overlap="trim").fit(source, y, target.assign(a=10.0))


def test_extrapolation_says_so_and_is_not_confident():
    source, y, target = tables()
    result = Transfer(overlap="extrapolate").fit(source, y, target.assign(a=10.0)).estimate(Mean())
    assert "Extrapolated" in result.summary()
    assert np.ptp(result.conf_int()) > y.std()


def test_a_hole_short_of_refusal_widens_the_interval_until_it_covers():
    rng = np.random.default_rng(0)
    source = rng.uniform(0.3, 1, 2000) * rng.choice([-1, 1], 2000)
    target = rng.uniform(-1, 1, 2000)  # y is 1 higher in the hole, which no source row shows
    result = Transfer().fit(source, rng.normal(size=2000), target).estimate(Mean())
    low, high = result.conf_int()[0]
    assert low < 0.3 < high
    assert "No source row resembles part of the target" in result.summary()


def test_a_refused_fit_leaves_the_earlier_one():
    source, y, target = tables()
    transfer = Transfer().fit(source, y, target)
    before = transfer.estimate(Mean()).params
    with pytest.raises(OverlapError):
        transfer.fit(source, y, target.assign(a=10.0))
    assert transfer.estimate(Mean()).params == before


def test_a_classifier_that_memorises_its_rows_does_not_cause_a_refusal():
    from sklearn.tree import DecisionTreeClassifier

    ratio = tlgee.ClassifierRatio(DecisionTreeClassifier())
    assert not Transfer(ratio=ratio, n_folds=1).fit(*tables()).diagnostics().overlap.failures


def test_the_sources_own_answer_takes_no_doubt_from_the_target():
    source, y, target = tables(300)
    transfer = Transfer(overlap="extrapolate").fit(source, y, target.assign(a=10.0))
    result = transfer.estimate(Mean(), "source")
    assert result.bse[0] == pytest.approx(y.std(ddof=1) / 300**0.5)
    assert "Extrapolated" not in result.summary()


def make_level_tables(source_codes, target_codes):
    source, y, target = tables(len(source_codes))
    source["school"] = [f"school {code}" for code in source_codes]
    target["school"] = [f"school {code}" for code in target_codes]
    return source, y, target


def test_shift_towards_many_small_levels_is_answered():
    rng = np.random.default_rng(1)
    codes = (
        np.where(
            rng.random(1000) < share, rng.integers(10, 1000, 1000), rng.integers(10, size=1000)
        )
        for share in (0.15, 0.9)
    )
    transfer = Transfer().fit(*make_level_tables(*codes))
    assert transfer.diagnostics().overlap.outside["school"] > 0.7
    assert factors(transfer.estimate(Mean())).get("unsupported part", 1) < 1.1


def test_one_large_new_level_among_many_small_ones_is_refused():
    source_codes, target_codes = np.random.default_rng(1).integers(3000, size=(2, 2000))
    target_codes[::10] = 9999
    with pytest.raises(OverlapError, match="'school 9999'"):
        Transfer().fit(*make_level_tables(source_codes, target_codes))


def test_many_new_levels_are_refused_if_the_source_has_few_large_ones():
    index = np.arange(1000)
    with pytest.raises(OverlapError, match="column 'school'"):
        Transfer().fit(*make_level_tables(index % 5, np.where(index < 300, 5 + index, index % 5)))
