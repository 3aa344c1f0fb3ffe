"""scikit-learn's meta-estimators, XGBoost and CatBoost, used as their own manuals show."""

from importlib.util import find_spec
from typing import TYPE_CHECKING, ClassVar

import numpy as np
import pytest
import sklearn
from sklearn.base import clone
from sklearn.calibration import CalibratedClassifierCV
from sklearn.compose import TransformedTargetRegressor
from sklearn.ensemble import StackingRegressor, VotingRegressor
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.model_selection import GridSearchCV
from sklearn.multiclass import OneVsRestClassifier
from sklearn.neighbors import KNeighborsRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from xgboost import XGBClassifier

from nuisance.known import SHIFT, shifted
from tlgee import ClassifierRatio, InputError, Mean, ModelImputer, Transfer
from tlgee.studies.simulation.identity import describe

if TYPE_CHECKING:
    from numpy.typing import ArrayLike

if HAS_CATBOOST := find_spec("catboost") is not None:
    import catboost

needs_catboost = pytest.mark.skipif(not HAS_CATBOOST, reason="CatBoost is not installed")
CATBOOST = {"iterations": 15, "verbose": 0, "allow_writing_files": False, "thread_count": 1}


class Noting:
    """Notes whether each fit had unequal weights, whether rows were repeated, and the labels."""

    fits: ClassVar[list] = []

    def fit(self, X, y, sample_weight=None):
        weighted = sample_weight is not None and np.ptp(sample_weight) > 0
        self.fits.append((weighted, len(np.unique(X, axis=0)) < len(X), y))
        return super().fit(X, y, sample_weight=sample_weight)


class NotingRidge(Noting, Ridge):
    pass


class NotingLogit(Noting, LogisticRegression):
    pass


def scaled(model):
    return make_pipeline(StandardScaler(), model)


def imputed_mean(model, y=None, weights=None):
    Noting.fits.clear()
    source, outcomes, target = shifted(300)
    transfer = Transfer(imputer=ModelImputer(model), n_folds=2)
    transfer.fit(source, outcomes if y is None else y(outcomes), target, weights=weights)
    return transfer.estimate(Mean(), "mi").params[0]


WEIGHTS = np.tile([1.0, 4.0], 150), None
META = {
    "pipeline": lambda: scaled(NotingRidge()),
    "search": lambda: GridSearchCV(NotingRidge(), {"alpha": [1, 2]}, cv=2),
    "scored search of a pipeline": lambda: GridSearchCV(
        scaled(NotingRidge()), {"notingridge__alpha": [1, 2]}, scoring="r2", cv=2
    ),
    "search in a pipeline": lambda: scaled(GridSearchCV(NotingRidge(), {"alpha": [1]}, cv=2)),
    "transformed target": lambda: TransformedTargetRegressor(scaled(NotingRidge())),
    "voting": lambda: VotingRegressor([("a", NotingRidge()), ("b", scaled(NotingRidge()))]),
    "stacking": lambda: StackingRegressor([("a", NotingRidge())], NotingRidge(), cv=2),
    "one against the rest": lambda: OneVsRestClassifier(NotingLogit()),
    "calibrated": lambda: CalibratedClassifierCV(scaled(NotingLogit()), cv=2),
}


@pytest.mark.parametrize("routing", [False, True])
@pytest.mark.parametrize("name", META)
def test_weights_reach_the_models_inside(name, routing):
    model = META[name]()
    with sklearn.config_context(enable_metadata_routing=routing):
        imputed_mean(model, np.sign if hasattr(model, "predict_proba") else None, WEIGHTS)
        assert sklearn.get_config()["enable_metadata_routing"] == routing
    assert {fit[:2] for fit in Noting.fits} == {(True, False)}


def test_the_users_own_routing_is_kept():
    with sklearn.config_context(enable_metadata_routing=True):
        scaler = StandardScaler().set_fit_request(sample_weight=True)
        imputed_mean(
            make_pipeline(scaler, NotingRidge().set_fit_request(sample_weight=False)), None, WEIGHTS
        )
    assert {fit[:2] for fit in Noting.fits} == {(False, False)}


def test_rows_are_repeated_if_one_member_takes_no_weights():
    imputed_mean(
        VotingRegressor([("a", NotingRidge()), ("b", KNeighborsRegressor())]), None, WEIGHTS
    )
    assert {fit[:2] for fit in Noting.fits} == {(False, True)}


@pytest.mark.parametrize("labels", [[-1, 1], [False, True], [2.0, 5.0]], ids=str)
def test_a_classifier_sees_the_users_labels(labels):
    model = NotingLogit(class_weight={labels[1]: 3})
    mean = imputed_mean(model, lambda y: np.array(labels)[1 * (y > SHIFT)])
    assert mean == pytest.approx(np.mean(labels), abs=0.1 * (labels[1] - labels[0]))
    assert {repr(np.unique(y).tolist()) for *_, y in Noting.fits} == {repr(labels)}


def with_a_rare_class(y):
    return np.where(y == y.min(), 1, 3 + 4 * (y > SHIFT))


@pytest.mark.parametrize("weights", [None, WEIGHTS], ids=["plain", "weighted"])
@pytest.mark.parametrize(
    "build",
    [
        lambda: XGBClassifier(n_estimators=8, max_depth=2, n_jobs=1),
        pytest.param(lambda: catboost.CatBoostClassifier(**CATBOOST), marks=needs_catboost),
    ],
    ids=["xgboost", "catboost"],
)
def test_boosting_with_a_class_that_a_fold_lacks(build, weights):
    model = build()
    assert imputed_mean(model, with_a_rare_class, weights) == pytest.approx(5, abs=0.45)
    assert imputed_mean(model, lambda y: y > SHIFT, weights) == pytest.approx(0.5, abs=0.11)


@needs_catboost
def test_a_fitted_catboost_model_is_fitted_afresh():
    source, y, _ = shifted(50, seed=9)
    fitted = catboost.CatBoostRegressor(**CATBOOST, random_state=None).fit(source, -y)
    assert imputed_mean(fitted) == imputed_mean(catboost.CatBoostRegressor(**CATBOOST))
    assert fitted.is_fitted()


class Annotated:
    """Its annotations cannot be evaluated, since only a type checker imports their names."""

    def __init__(self, alpha: ArrayLike = 1.0):
        self.alpha = alpha

    def get_params(self, deep=False):
        return {"alpha": self.alpha}

    def fit(self, X: ArrayLike, y: ArrayLike, sample_weight: ArrayLike = None):
        self.model = Ridge(self.alpha).fit(X, y, sample_weight)
        return self

    def predict(self, X: ArrayLike):
        return self.model.predict(X)


def test_annotations_are_not_evaluated():
    assert imputed_mean(Annotated(), weights=WEIGHTS) == imputed_mean(Ridge(), weights=WEIGHTS)
    assert describe(Annotated(alpha=2)) == {"Annotated": {"alpha": 2}}


def test_nested_parameters():
    transfer = Transfer(ratio=ClassifierRatio(scaled(LogisticRegression())))
    transfer.set_params(ratio__classifier__logisticregression__alpha=7, n_folds=3)
    transfer.set_params(imputer=ModelImputer(Ridge()), imputer__model__alpha=4)
    params = clone(transfer).get_params(deep=True)
    names = "ratio__classifier__logisticregression__alpha", "imputer__model__alpha", "n_folds"
    assert [params[name] for name in names] == [7, 4, 3]
    for bad, message in [("n_fold", "not 'n_fold'"), ("kappa__size", "no parameters")]:
        with pytest.raises(InputError, match=message):
            transfer.set_params(**{bad: 1})
