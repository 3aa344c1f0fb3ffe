"""Each metric equals scikit-learn's on labelled rows, and is orthogonal on unlabelled ones."""

import pickle

import numpy as np
import pandas as pd
import polars as pl
import pytest
from scipy.special import expit, softmax
from sklearn import metrics as sk
from sklearn.calibration import calibration_curve
from sklearn.dummy import DummyClassifier

from tlgee import (
    ClassifierRatio,
    Effect,
    InputError,
    KernelImputer,
    KnownRatio,
    Margins,
    Mean,
    ModelImputer,
    SamplerImputer,
    Transfer,
)
from tlgee.metrics import (
    AUC,
    F1,
    MAE,
    RMSE,
    Accuracy,
    AveragePrecision,
    Brier,
    Calibration,
    LogLoss,
    Precision,
    Recall,
)

CLASSES = ["p0", "p1", "p2"]


def draw(rows, seed, shift=0.0):
    """Three models' outputs, with tied scores, and a table of the three outcomes."""
    rng = np.random.default_rng(seed)
    a, b = rng.normal(size=(2, rows)) + np.array([[shift], [0]])
    logits = np.column_stack([0 * a, a, b - 0.5])
    X = pd.DataFrame({"a": a, "b": b, "w": rng.uniform(0.5, 2, rows), "f": 0.8 * a})
    X = X.assign(p=expit(1.5 * a - 0.5).round(2), said=(a > 0.2) * 1, label=logits.argmax(1))
    X[CLASSES] = softmax(1.3 * logits, axis=1)
    y = {
        "yes": (rng.random(rows) < chance(X)) * 1,
        "kind": (logits + rng.gumbel(size=logits.shape)).argmax(1),
        "amount": a + 0.5 * b + np.exp(0.3 * a) * rng.normal(size=rows),
    }
    return X, pd.DataFrame(y)


def chance(X):
    return expit(X["a"] + 0.7 * X["b"] - 0.5)


def averaged(kind, function):
    return [
        (
            "kind",
            kind("label", average=average),
            lambda y, X, w, a=own: function(y, X.label, average=a, sample_weight=w),
        )
        for average, own in [("auto", "macro"), ("weighted",) * 2, ("micro",) * 2, (None, None)]
    ]


def plain(function, column, **options):
    return lambda y, X, w: function(y, X[column], sample_weight=w, **options)


BINARY = [
    ("yes", Accuracy("said"), plain(sk.accuracy_score, "said")),
    ("yes", Accuracy("p"), lambda y, X, w: sk.accuracy_score(y, X.p >= 0.5, sample_weight=w)),
    ("yes", Precision("said"), plain(sk.precision_score, "said")),
    ("yes", Recall("said", pos_label=0), plain(sk.recall_score, "said", pos_label=0)),
    ("yes", F1("a", threshold=-0.3), lambda y, X, w: sk.f1_score(y, X.a >= -0.3, sample_weight=w)),
    ("yes", F1("said", average="macro"), plain(sk.f1_score, "said", average="macro")),
    ("yes", AUC("p"), plain(sk.roc_auc_score, "p")),
    ("yes", AveragePrecision("p"), plain(sk.average_precision_score, "p")),
    ("yes", LogLoss("p"), plain(sk.log_loss, "p")),
    ("yes", Brier("p"), plain(sk.brier_score_loss, "p")),
]
CASES = [
    *BINARY,
    *averaged(Precision, sk.precision_score),
    *averaged(Recall, sk.recall_score),
    *averaged(F1, sk.f1_score),
    ("kind", Accuracy(CLASSES), plain(sk.accuracy_score, "label")),
    ("kind", F1("label", pos_label=2), plain(sk.f1_score, "label", labels=[2], average="macro")),
    ("kind", AUC(CLASSES), plain(sk.roc_auc_score, CLASSES, multi_class="ovr")),
    (
        "kind",
        AUC({2: "p2", 0: "p0", 1: "p1"}, average="weighted"),
        plain(sk.roc_auc_score, CLASSES, multi_class="ovr", average="weighted"),
    ),
    (
        "kind",
        AveragePrecision(CLASSES, average=None),
        plain(sk.average_precision_score, CLASSES, average=None),
    ),
    ("kind", LogLoss(CLASSES), plain(sk.log_loss, CLASSES)),
    ("kind", Brier(CLASSES), plain(sk.brier_score_loss, CLASSES)),
    ("amount", RMSE("f"), plain(sk.root_mean_squared_error, "f")),
    ("amount", MAE("f"), plain(sk.mean_absolute_error, "f")),
]
each_case = pytest.mark.parametrize(
    ("outcome", "metric", "function"), CASES, ids=[repr(c[1]) for c in CASES]
)


@pytest.fixture(scope="module")
def data():
    return *draw(3000, 0), *draw(3000, 1, 0.6)


@pytest.fixture(scope="module")
def fitted(data):
    X, y, target, _ = data
    return Transfer().fit(X, y, target, weights="w")


@each_case
def test_it_is_scikit_learns_on_labelled_rows(data, fitted, outcome, metric, function):
    X, y, _, _ = data
    result = fitted.estimate(metric, "source", outcome=outcome)
    np.testing.assert_allclose(result.params, function(y[outcome], X, X.w), rtol=1e-9)


@each_case
def test_it_finds_the_value_of_unlabelled_rows(data, fitted, outcome, metric, function):
    _, _, target, y = data
    result = fitted.estimate(metric, outcome=outcome, scope="sample")
    errors = (result.params - function(y[outcome], target, target.w)) / result.bse
    assert np.abs(errors).max() < 3.3
    assert result.bse.max() < 0.05


@each_case
def test_its_standard_error_is_the_jackknifes(outcome, metric, function):
    X, y = draw(240, 2)
    y, blocks = y[outcome], np.arange(240) // 8
    transfer = Transfer(corrections=False).fit(X, y, X, clusters=(blocks, None))
    values = np.array([np.ravel(function(y, X, 1.0 * (blocks != k))) for k in range(30)])
    error = np.sqrt(29 * values.var(axis=0))
    np.testing.assert_allclose(transfer.estimate(metric, "source").bse, error, rtol=0.13)


def test_the_calibration_curve_is_scikit_learns(data):
    X, y, target, _ = data
    result = Transfer().fit(X, y["yes"], target).estimate(Calibration("p", n_bins=4), "source")
    np.testing.assert_allclose(
        result.params, calibration_curve(y["yes"], X.p, n_bins=4, strategy="uniform")[0]
    )
    assert result.names[1] == "calibration(0.25 to 0.5)"


def test_a_thin_bin_is_declined_alone(data):
    X, y, target, _ = data
    result = Transfer().fit(X, y["yes"], target[target.p > 0.25]).estimate(Calibration("p"))
    assert list(result.notes) == ["calibration(0 to 0.2)"]
    assert np.isfinite(result.conf_int()[1:]).all()


@pytest.mark.parametrize("wrong", ["imputer", "ratio"])
def test_either_nuisance_may_be_wrong(wrong):
    (X, y), (target, _), (many, truth) = (
        draw(20_000, 3),
        draw(20_000, 4, 0.6),
        draw(400_000, 5, 0.6),
    )

    def law(X, size, rng):
        chances = chance(X) if wrong == "ratio" else expit(-X["b"])
        return 1.0 * (rng.random((len(X), size)) < np.asarray(chances)[:, None])

    ratio = KnownRatio(lambda X: np.exp((0.6 if wrong == "imputer" else -0.2) * X["a"] - 0.18))
    transfer = Transfer(ratio=ratio, imputer=SamplerImputer(law)).fit(X, y["yes"], target)
    asked = [metric for _, metric, _ in BINARY]
    truths = [function(truth["yes"], many, None) for _, _, function in BINARY]
    result, baseline = (
        transfer.estimate(asked),
        transfer.estimate(asked, {"imputer": "mi", "ratio": "drw"}[wrong]),
    )
    assert np.abs((result.params - truths) / result.bse).max() < 3.5
    assert np.abs((baseline.params - truths) / result.bse).max() > 8


def test_the_models_output_reaches_the_imputer_though_it_is_no_covariate(data):
    X, y, target, _ = data
    left_out = Transfer().fit(X, y["yes"], target, covariates=["b"]).estimate(AUC("p"))
    given = Transfer().fit(X, y["yes"], target, covariates=["b", "p"]).estimate(AUC("p"))
    np.testing.assert_array_equal(left_out.conf_int(), given.conf_int())


@pytest.mark.parametrize("kind", ["text", "category", "bool", "polars", "minus one"])
def test_classes_may_be_held_in_any_way(data, kind):
    X, y, target, _ = data
    columns, y = ["a", "p", "said"], y["yes"]
    asked = lambda positive: [F1("said", pos_label=positive), AUC("p"), Accuracy("p")]  # noqa: E731
    expected = (
        Transfer()
        .fit(X[columns], y, target[columns], covariates=["a", "p"])
        .estimate(asked(1), "source")
    )
    labels = {"bool": [False, True], "minus one": [-1, 1]}.get(kind, ["no", "yes"])
    spell = dict(enumerate(labels))
    X, target = (own[columns].assign(said=own.said.map(spell)) for own in (X, target))
    y = y.map(spell)
    if kind == "category":
        y = y.astype(pd.CategoricalDtype(["yes", "no"]))
    if kind == "polars":
        X, y, target = map(pl.from_pandas, (X, y, target))
    result = (
        Transfer().fit(X, y, target, covariates=["a", "p"]).estimate(asked(labels[1]), "source")
    )
    np.testing.assert_allclose(result.conf_int(), expected.conf_int(), rtol=1e-7)


def test_a_class_that_is_only_predicted_counts_as_in_scikit_learn(data):
    X, y, target, _ = data
    X = X.assign(label=X.label.mask(X.a > 2, 7))
    asked = [F1("label"), Recall("label"), Accuracy("label")]
    result = Transfer().fit(X, y["kind"], target).estimate(asked, "source")
    options = {"average": "macro", "zero_division": 0}
    expected = [f(y["kind"], X.label, **options) for f in (sk.f1_score, sk.recall_score)]
    np.testing.assert_allclose(result.params, [*expected, np.mean(y["kind"] == X.label)])


def test_a_model_that_was_never_wrong_may_still_be(data):
    X, _, target, _ = data
    X, target = X[:200], target[:200]
    transfer = Transfer().fit(X, X.said, target, covariates=["a", "b"])
    for scope in ("population", "sample"):
        low, high = transfer.estimate([Accuracy("said"), AUC("a")], scope=scope).conf_int().T
        assert np.all(low < 0.99)
        np.testing.assert_allclose(high, 1, atol=0.01)


ASKED = [Accuracy("said"), Precision("p"), AUC("p"), AveragePrecision("p"), Brier("p")]


@pytest.mark.parametrize(
    ("settings", "design", "options"),
    [
        ({"n_repeats": 2, "kappa": 8}, {}, {"scope": "sample"}),
        ({"corrections": False, "n_folds": 1}, {}, {}),
        ({"imputer": KernelImputer()}, {}, {}),
        (
            {
                "imputer": ModelImputer(DummyClassifier()),
                "ratio": ClassifierRatio(DummyClassifier()),
            },
            {},
            {},
        ),
        ({"overlap": "trim"}, {"clusters": "k", "strata": "s"}, {"scope": "sample"}),
        ({}, {"counts": "w"}, {"scope": "sample"}),
        ({}, {}, {"method": "drw", "n_boot": 5}),
        ({}, {}, {"method": "mi", "n_boot": 5}),
    ],
)
def test_they_go_with_other_options(data, settings, design, options):
    X, y, target, truth = (own[:1000] for own in data)
    X = X[["a", "b", "p", "said"]].assign(k=np.arange(1000) // 10, s=np.arange(1000) // 500)
    target = target.assign(k=X.k + 100, s=X.s)
    transfer = Transfer(**settings).fit(X, y["yes"], target, covariates=["a", "b"], **design)
    result = pickle.loads(pickle.dumps(transfer.estimate(ASKED, **options)))
    real = Transfer().fit(target, truth["yes"], target).estimate(ASKED, "source").params
    np.testing.assert_allclose(result.params, real, atol=0.09)
    assert np.all(np.diff(result.conf_int()) > 0)


def test_they_go_with_subgroups_arms_margins_and_a_tilt(data):
    X, y, target, _ = data
    transfer = Transfer().fit(X, y["yes"], target)
    by_label = transfer.estimate(AUC("p"), "source", by="label")
    expected = [sk.roc_auc_score(y["yes"][rows.index], rows.p) for _, rows in X.groupby("label")]
    np.testing.assert_allclose(by_label.params, expected)
    tilted = transfer.sensitivity(Precision("said"), [-1, 0, 1]).params[:, 0]
    assert tilted[0] < tilted[1] < tilted[2]
    arms = Transfer().fit(X, y["yes"], "all", treatment=np.arange(3000) % 2)
    assert arms.estimate(Effect(AUC("p"))).test(0).pvalue > 0.001
    weighted = Transfer().fit(X, y["yes"], Margins({"a": 0.6}))
    real = sk.roc_auc_score(y["yes"], X.p, sample_weight=weighted.ratio_)
    assert weighted.estimate(AUC("p")).params[0] == pytest.approx(real)


def test_accuracy_is_the_mean_of_being_right(data):
    X, y, target, _ = data
    transfer = Transfer().fit(X, y["yes"], target)
    both = transfer.estimate([Accuracy("said"), Mean(of=lambda X, y: X["said"] == y)])
    np.testing.assert_allclose(*both.conf_int(), atol=1e-4)


@pytest.mark.parametrize(
    ("outcome", "metric", "message"),
    [
        ("yes", lambda: AUC("q"), "no column 'q'"),
        ("yes", lambda: AUC(np.array([0.2, 0.4])), "name of a column, and not its values"),
        ("yes", lambda: AUC([]), "must name"),
        ("yes", lambda: LogLoss("a"), "outside 0 to 1, first at row"),
        ("yes", lambda: Accuracy("a"), "Give a threshold"),
        ("yes", lambda: Accuracy("gap"), "missing, first at row 3 of X_target"),
        ("yes", lambda: Accuracy("word"), "Code both alike"),
        ("yes", lambda: AUC("word"), "needs numbers"),
        ("yes", lambda: F1("said", pos_label=2), "pos_label is 2"),
        ("yes", lambda: F1("said", average="samples"), "average"),
        ("text", lambda: F1("word"), "which of 'no', 'yes' is the positive class"),
        ("kind", lambda: AUC("p"), "a column for each"),
        ("kind", lambda: Accuracy("p"), "holds scores"),
        ("kind", lambda: AUC(CLASSES[:2]), "2 columns for the classes"),
        ("kind", lambda: LogLoss(["p0", "p1", "p"]), "do not add up to 1"),
        ("amount", lambda: Accuracy("f"), "use RMSE or MAE"),
        ("amount", lambda: RMSE(CLASSES), "one column"),
    ],
)
def test_a_mistake_is_named(data, outcome, metric, message):
    X, y, target, _ = (own[:300] for own in data)
    X, target = (
        own.assign(word=own.said.map({0: "no", 1: "yes"}), gap=own.said) for own in (X, target)
    )
    target = target.assign(gap=target.gap.mask(target.index == 3))
    y = y.assign(text=y["yes"].map({0: "no", 1: "yes"}))[outcome]
    with pytest.raises(InputError, match=message):
        Transfer().fit(X, y, target, covariates=["a", "b"]).estimate(metric())
