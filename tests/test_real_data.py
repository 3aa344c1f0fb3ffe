"""Public data with known answers. Tests of the folder beside the checkout skip without it."""

import runpy
from pathlib import Path

import pandas as pd
import pytest
from causaldata import cps_mixtape, nsw_mixtape

from tlgee import OLS, Mean, OverlapError, Share, Total, Transfer

ROOT = Path(__file__).parent.parent
DATA = ROOT.parent / "shared" / "data"
needs_data = pytest.mark.skipif(not DATA.exists(), reason="the data folder is absent")


def interval_unless_refused(source, y, target):
    try:
        return Transfer().fit(source, y, target).estimate(Mean()).conf_int()[0]
    except OverlapError:
        return None


def job_training():
    columns = ["age", "educ", "black", "hisp", "marr", "nodegree", "re74", "re75"]
    tables = cps_mixtape.load_pandas().data, nsw_mixtape.load_pandas().data.query("treat == 0")
    return [(table[columns], table["re78"]) for table in tables]


def wines():
    paths = [DATA / f"wine_quality/winequality-{colour}.csv" for colour in ("white", "red")]
    tables = [pd.read_csv(path, header=None) for path in paths]
    return [(table.drop(columns=11), table[11]) for table in tables]


def test_the_example_covers_what_it_held_back():
    table = runpy.run_path(ROOT / "examples/job_training.py")["table"]
    assert table["held back"].between(table["lower"], table["upper"]).all()
    assert (table["upper"] < table["survey"] / 2).all()


def test_the_survey_covers_the_controls_at_default_settings():
    survey, (controls, earnings) = job_training()
    low, high = interval_unless_refused(*survey, controls)
    assert 2000 < low < earnings.mean() < high < 8000


@pytest.mark.parametrize("pair", [job_training, pytest.param(wines, marks=needs_data)])
def test_a_narrow_source_is_refused_or_covers(pair):
    (target, truth), source = pair()
    ends = interval_unless_refused(*source, target)
    assert ends is None or ends[0] < truth.mean() < ends[1]


@needs_data
def test_white_wine_does_not_cover_red():
    white, red = wines()
    assert interval_unless_refused(*white, red[0]) is None


@needs_data
def test_private_to_government_workers():
    table = pd.read_csv(DATA / "adult/adult.data", skipinitialspace=True, na_values="?")
    X, y = table.drop(columns=["outcome", "fnlwgt", "workclass"]), table["outcome"] == ">50K"
    private, government = (
        table["workclass"] == "Private",
        table["workclass"].str.endswith("gov", na=False),
    )
    result = Transfer().fit(X[private], y[private], X[government]).estimate(Mean())
    assert result.params[0] == pytest.approx(y[government].mean(), abs=0.02)


@needs_data
def test_the_survey_example(monkeypatch):
    monkeypatch.setattr("sys.argv", ["survey.py", str(DATA / "nhanes/adults.csv")])
    found = runpy.run_path(ROOT / "examples/survey.py")
    assert found["topline"].to_frame()["outcome"].nunique() == 12
    assert found["held"].mean() > 0.85
    assert found["volunteers"]["weight"].sum() == pytest.approx(found["survey"]["WTINT2YR"].sum())


@needs_data
def test_standard_errors_are_those_of_rs_survey_package():
    table = pd.read_csv(DATA / "nhanes/adults.csv")
    design = {"weights": "WTINT2YR", "strata": "SDMVSTRA", "clusters": "SDMVPSU"}
    y = table[["BMI", "HealthGen", "Diabetes", "Age"]]
    fit = Transfer().fit(table, y, table, covariates=["Sex", "Race1"], **design)
    # survey 4.5, with svydesign(~SDMVPSU, strata=~SDMVSTRA, weights=~WTINT2YR, nest=TRUE)
    for estimand, outcome, by, expected in [
        (Mean(), "BMI", None, [0.12333]),  # svymean(~BMI, na.rm=TRUE)
        (Share(), "HealthGen", None, [0.0055035, 0.0059005, 0.0082429, 0.0021282, 0.0080452]),
        (Mean(), "BMI", "Race1", [0.22439, 0.24671, 0.23387, 0.28072, 0.16114]),  # svyby
        (Total(), "Age", "Race1", [1.9540e8, 1.8424e8, 2.2920e8, 1.5119e8, 1.1442e9]),
        (OLS(["Age", "Sex"]), "BMI", None, [0.32853, 0.0064112, 0.14973]),  # svyglm
        (Mean(where=lambda X, y: y["Diabetes"] == "Yes"), "BMI", None, [0.35044]),  # subset
    ]:
        result = fit.estimate(estimand, "source", outcome=outcome, by=by)
        assert result.bse == pytest.approx(expected, rel=0.015)


@needs_data
def test_job_vacancies_agree_with_the_published_estimate():
    register, survey = (pd.read_csv(DATA / f"job_vacancies/{n}.csv") for n in ("admin", "jvs"))
    columns, y = ["private", "size", "nace", "region"], register["single_shift"]
    fit = Transfer().fit(register[columns], y, survey, weights="weight", categorical="region")
    weights = pd.Series(fit.calibrated_weights())
    # Chrostowski, Beręsewicz and Chlebicki, arXiv:2504.04255: 0.7035, with standard error 0.0117
    for estimate in (fit.estimate(Mean()).params[0], weights @ y / weights.sum()):
        assert estimate == pytest.approx(0.7035, abs=0.0117 / 2)
    for column in columns:
        expected = survey.groupby(column)["weight"].sum().to_numpy()
        assert weights.groupby(register[column]).sum().to_numpy() == pytest.approx(expected, 1e-8)


def test_the_treatment_example_finds_the_published_effect_of_quitting():
    found = runpy.run_path(ROOT / "examples/treatment.py")
    assert abs(found["quitting"].params[0] - 3.44) < 0.25  # by weighting, in Hernán and Robins
    assert round(found["in_the_trial"].params[0]) == 1794  # in Dehejia and Wahba
    assert found["carried"].bse[2] > found["in_the_trial"].bse[0]
