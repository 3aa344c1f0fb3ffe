"""Other libraries' models, and users' own."""

import pickle
from typing import ClassVar

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from lightgbm import LGBMClassifier, LGBMRegressor
from sklearn.base import BaseEstimator
from sklearn.compose import make_column_transformer
from sklearn.ensemble import RandomForestClassifier, RandomForestRegressor
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LinearRegression, LogisticRegression, Ridge, RidgeClassifier
from sklearn.model_selection import GridSearchCV, KFold
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler
from sklearn.tree import DecisionTreeRegressor

from nuisance.known import SHIFT, SMALL_TREES, GaussianRatio, ResidualImputer, shifted, true_ratio
from tlgee import ClassifierRatio, InputError, Mean, ModelImputer, Quantile, Transfer


def plug(classifier, regressor, **options):
    return Transfer(
        ratio=ClassifierRatio(classifier), imputer=ModelImputer(regressor), n_folds=3, **options
    )


def mixed_table(frame, rng, shift, share_north):
    """Return a table with text and missing values, and its outcomes."""
    x, north, hidden = rng.normal(shift, 1, 600), *(rng.random((2, 600)) < [[share_north], [0.1]])
    columns = {
        "x": [None if gone else value for gone, value in zip(hidden, x.tolist(), strict=True)],
        "region": [
            "north" if each else [None, "south", "west"][i % 3] for i, each in enumerate(north)
        ],
    }
    return frame(columns), rng.normal(np.where(hidden, 0, x) + 2 * north, 0.5)


def encoding(model):
    columns = make_column_transformer(
        (SimpleImputer(add_indicator=True), ["x"]), (OneHotEncoder(), ["region"])
    )
    return make_pipeline(columns, model)


MODELS = {
    "bare": lambda: (LogisticRegression(), Ridge()),
    "scaler": lambda: [make_pipeline(StandardScaler(), m) for m in (LogisticRegression(), Ridge())],
    "column transformer": lambda: (encoding(LogisticRegression()), encoding(Ridge())),
    "search": lambda: (
        encoding(RidgeClassifier()),
        GridSearchCV(encoding(Ridge()), {"ridge__alpha": [1, 100]}, cv=2),
    ),
    "lightgbm": lambda: (LGBMClassifier(**SMALL_TREES), LGBMRegressor(**SMALL_TREES)),
}


@pytest.mark.parametrize(
    "frame", [pd.DataFrame, pl.DataFrame, pa.table], ids=["pandas", "polars", "arrow"]
)
@pytest.mark.parametrize("models", MODELS)
def test_tables_with_text_and_missing_values(models, frame):
    rng = np.random.default_rng(0)
    (source, y), (target, held_back) = (mixed_table(frame, rng, *s) for s in [(0, 0.3), (0.5, 0.6)])
    weights = rng.uniform(0.8, 1.2, 600), None
    transfer = plug(*MODELS[models]()).fit(source, y, target, weights=weights)
    for method, error in [("drw-mi", 0.12), ("mi", 0.2), ("drw", 0.3)]:  # no transfer is off by 1
        estimate = transfer.estimate(Mean(), method).params[0]
        assert estimate == pytest.approx(held_back.mean(), abs=error), method
    other, held_back = mixed_table(frame, rng, -0.3, 0.1)
    estimate = transfer.retarget(other).estimate(Mean()).params[0]
    assert estimate == pytest.approx(held_back.mean(), abs=0.12)


def test_a_pipeline_that_cannot_read_text_is_told_which_columns_hold_it():
    source, y = mixed_table(pd.DataFrame, np.random.default_rng(0), 0, 0.3)
    ratio = ClassifierRatio(make_pipeline(SimpleImputer(), LogisticRegression()))
    with pytest.raises(InputError, match=r"(?s)Pipeline.fit failed.*'region'.*encode"):
        Transfer(ratio=ratio).fit(source, y, source)


def test_models_are_seeded_and_left_untouched():
    splitter = KFold(2, shuffle=True)
    models = (
        make_pipeline(StandardScaler(), RandomForestClassifier(4, max_depth=3)),
        GridSearchCV(RandomForestRegressor(3), {"max_depth": [3, 4]}, cv=splitter),
    )
    before = pickle.dumps(models)
    first, second = (plug(*models).fit(*shifted(150)) for _ in range(2))
    np.testing.assert_array_equal(first.scores(Mean(), 0), second.scores(Mean(), 0))
    assert pickle.dumps(models) == before


class Spy(BaseEstimator):
    """Notes what each copy is given. Rows are known by their first covariate."""

    fitted: ClassVar[list[Spy]] = []

    def __init__(self, random_state=None):
        self.random_state = random_state

    def fit(self, X, y, sample_weight=None):
        self.trained, self.weights, self.asked = X[:, 0].copy(), sample_weight, []
        self.fitted.append(self)
        self.is_fitted_ = True

    def predict(self, X):
        self.asked += list(X[:, 0])
        return np.exp(X[:, 1])


class ClassifierSpy(Spy):
    def decision_function(self, X):
        return self.predict(X)


class RatioSpy(Spy):
    def fit(self, X_source, X_target):
        super().fit(np.vstack([X_source, X_target]), None)


class ImputerSpy(Spy):
    def sample(self, X, size, rng):
        return rng.normal(self.predict(X)[:, None], 1, (len(X), size))


@pytest.fixture
def spies():
    Spy.fitted.clear()
    return Spy.fitted


@pytest.mark.parametrize(
    "options",
    [
        {"ratio": ClassifierRatio(ClassifierSpy())},
        {"ratio": RatioSpy()},
        {"imputer": ModelImputer(Spy())},
        {"imputer": ImputerSpy()},
    ],
    ids=["ClassifierRatio", "own ratio", "ModelImputer", "own imputer"],
)
def test_each_row_goes_to_a_seeded_copy_that_never_saw_its_cluster(options, spies):
    source, y, target = shifted(120)
    labels, names = np.arange(120) // 4, np.append(source[:, 0], target[:, 0])
    cluster = dict(zip(names, np.tile(labels, 2), strict=True))
    Transfer(**options).fit(source, y, target, clusters=(labels, labels)).estimate(Mean())
    assert len({spy.random_state for spy in spies} - {None}) == len(spies) == 5
    assert {name for spy in spies for name in spy.asked} == set(names)
    for spy in spies:
        assert set(map(cluster.get, spy.trained)).isdisjoint(map(cluster.get, spy.asked))


def test_weights_are_passed_through_a_pipeline_and_a_seed_is_kept(spies):
    source, y, target = shifted(100)
    weights = np.arange(100) % 3.0
    imputer = ModelImputer(make_pipeline("passthrough", Spy(random_state=7)))
    Transfer(imputer=imputer).fit(source, y, target, weights=(weights, None)).estimate(Mean(), "mi")
    weight_of = dict(zip(source[:, 0], weights / weights.mean(), strict=True))
    assert {spy.random_state for spy in spies} == {7}
    for spy in spies:
        np.testing.assert_allclose(spy.weights, [weight_of[name] for name in spy.trained])
        assert spy.weights.min() > 0


def test_a_model_without_sample_weight_gets_rows_in_proportion_to_their_weights(spies):
    source, y, target = shifted(100)
    weights = np.tile([0, 1, 1, 6.0], 25)
    imputer = ModelImputer(variant(Spy, fit=lambda self, X, y: Spy.fit(self, X, y)))
    transfer = Transfer(imputer=imputer, n_folds=1).fit(source, y, target, weights=(weights, None))
    transfer.estimate(Mean(), "mi")
    counts = np.sum(source[:, :1] == spies[0].trained, axis=1)
    assert np.all(np.abs(counts - 75 * weights / weights.sum()) < 1)


def test_shrunken_models_are_recalibrated():
    source, y, target = shifted(3000)
    transfer = plug(LogisticRegression(alpha=1 / 3e-4), Ridge(alpha=6000)).fit(source, y, target)
    assert np.mean(np.abs(transfer.ratio_ - true_ratio(source))) < 0.12
    assert transfer.estimate(Mean(), "mi").params[0] == pytest.approx(SHIFT, abs=0.08)


def test_uneven_clusters_do_not_distort_the_odds():
    source, y, target = shifted(2000)
    labels = np.arange(2000), 2000 + np.maximum(np.arange(2000), 1300)
    transfer = Transfer(ratio=ClassifierRatio(LogisticRegression()))
    transfer.fit(source, y, target, clusters=labels)
    assert np.mean(np.abs(transfer.ratio_ - true_ratio(source))) < 0.12


def test_a_model_that_memorises_gives_finite_answers():
    transfer = plug(RandomForestClassifier(3), DecisionTreeRegressor()).fit(*shifted(300))
    assert 0 < transfer.ratio_.min() < transfer.ratio_.max() < 10
    assert transfer.estimate(Quantile(0.5)).params[0] == pytest.approx(SHIFT, abs=0.35)


@pytest.mark.parametrize("cuts", [[SHIFT], [SHIFT - 1, SHIFT + 1], [-50]], ids=str)
def test_a_classifier_imputes_its_classes(cuts):
    source, y, target = shifted(1000)
    classes = 0.5 + 10 * np.searchsorted(cuts, y)
    transfer = Transfer(imputer=ModelImputer(LogisticRegression())).fit(source, classes, target)
    expected = 5.5 if cuts == [SHIFT] else 10.5
    assert transfer.estimate(Mean(), "mi").params[0] == pytest.approx(expected, abs=0.6)
    assert set(transfer.impute(5).ravel()) == set(classes)


def test_a_class_that_one_fold_lacks():
    source, _, target = shifted(200)
    for y in [np.eye(200)[0], (source[:, 0] > 0) - np.eye(200)[np.argmin(source[:, 0])]]:
        transfer = Transfer(imputer=ModelImputer(LogisticRegression())).fit(source, y, target)
        assert np.isin(transfer.impute(5), y).all()


def failing(*arguments):
    raise ZeroDivisionError("the cause")


def variant(base, **methods):
    return type("Broken", (base,), methods)()


@pytest.mark.parametrize(
    ("ratio", "imputer", "method"),
    [
        (ClassifierRatio(variant(ClassifierSpy, fit=failing)), None, "fit"),
        (ClassifierRatio(variant(Spy, predict_proba=failing)), None, "predict_proba"),
        (variant(GaussianRatio, fit=failing), None, "fit"),
        (variant(GaussianRatio, predict=failing), None, "predict"),
        (None, ModelImputer(variant(Spy, fit=failing)), "fit"),
        (None, ModelImputer(variant(Spy, predict=failing)), "predict"),
        (None, variant(ResidualImputer, sample=failing), "sample"),
    ],
)
def test_a_failure_inside_a_model_names_the_model_and_keeps_the_cause(ratio, imputer, method):
    with pytest.raises(InputError, match=rf"Broken\.{method} failed.*the cause") as caught:
        Transfer(ratio=ratio, imputer=imputer).fit(*shifted(50)).estimate(Mean())
    assert isinstance(caught.value.__cause__, ZeroDivisionError)


@pytest.mark.parametrize(
    ("ratio", "imputer", "message"),
    [
        (ClassifierRatio(variant(Spy, predict_proba=lambda _, X: X[:, 0])), None, "shape"),
        (ClassifierRatio(variant(Spy, predict_proba=lambda _, X: X * np.nan)), None, "NaN"),
        (variant(GaussianRatio, predict=lambda _, X: X[:, 0]), None, "negative"),
        (None, ModelImputer(variant(Spy, predict=lambda _, X: X)), "shape"),
        (None, ModelImputer(variant(Spy, predict=lambda _, X: X[:, 0] * np.inf)), "infinity"),
        (None, variant(Spy, sample=lambda _, X, size, rng: np.ones((size, len(X)))), "shape"),
        (None, variant(Spy, sample=lambda _, X, size, rng: np.full((len(X), size), np.nan)), "NaN"),
        (None, ModelImputer(LogisticRegression()), "150 distinct values.*regressor"),
        (None, ModelImputer(RidgeClassifier()), "predict_proba"),
        (LogisticRegression(), None, "ClassifierRatio"),
        (None, LinearRegression(), "ModelImputer"),
    ],
)
def test_an_unusable_model_or_result(ratio, imputer, message):
    with pytest.raises(InputError, match=message):
        Transfer(ratio=ratio, imputer=imputer).fit(*shifted(150)).estimate(Mean())


@pytest.mark.parametrize(
    ("wrapper", "model", "message"),
    [
        (ClassifierRatio, LinearRegression(), "predict_proba"),
        (ClassifierRatio, LogisticRegression, r"write LogisticRegression\(\)"),
        (ModelImputer, "ridge", "fit method"),
    ],
)
def test_a_wrong_model_is_refused_when_it_is_wrapped(wrapper, model, message):
    with pytest.raises(InputError, match=message):
        wrapper(model)


def test_own_learners_get_the_covariates_in_the_users_kind_of_table():
    seen = set()

    class Own:
        def fit(self, X, other):
            seen.add((type(X), *X.columns))

        def predict(self, X):
            self.fit(X, None)
            return np.ones(len(X))

        def sample(self, X, size, rng):
            return rng.normal(self.predict(X)[:, None], 1, (len(X), size))

    source, y, target = shifted(50)
    source, target = (pl.DataFrame(X, schema=["a", "b"], orient="row") for X in (source, target))
    Transfer(ratio=Own(), imputer=Own()).fit(source, y, target, covariates=["b"]).estimate(Mean())
    assert seen == {(pl.DataFrame, "b")}
