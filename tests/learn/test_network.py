"""The network's passes against NumPy, and its training."""

import pickle
from itertools import pairwise

import numpy as np
import pytest

from learn.frames import fit, frame_of, predict, task_of
from tlgee import InputError, Network, _core


def random_layers(sizes, rng):
    return [
        (rng.normal(0, 0.4, (out, into)).astype("f4"), rng.normal(0, 0.3, out).astype("f4"))
        for into, out in pairwise(sizes)
    ]


def activations(layers, features):
    values = [features.astype(float)]
    for weights, bias in layers:
        values.append(np.maximum(values[-1] @ weights.T + bias, 0))
    return values[:-1], (values[-2] @ layers[-1][0].T + layers[-1][1])[:, 0]


@pytest.mark.parametrize("sizes", [(3, 1, 1), (3, 17, 1), (3, 8, 8, 8, 1)])
def test_predictions(sizes):
    rng = np.random.default_rng(0)
    frame, layers = frame_of(rng.normal(size=(4500, 3))), random_layers(sizes, rng)
    expected = activations(layers, frame.dense())[1]
    bounds = np.quantile(expected, [0.1, 0.9])
    model = pickle.loads(pickle.dumps(_core.NetworkModel(layers, *bounds)))
    np.testing.assert_allclose(predict(model, frame), np.clip(expected, *bounds), atol=1e-5)


@pytest.mark.parametrize("loss", [*_core.divergence_names(), "squared", "bernoulli", "poisson"])
@pytest.mark.parametrize("sizes", [(3, 5, 1), (3, 6, 6, 1)])
def test_the_gradient(loss, sizes):
    rng = np.random.default_rng(1)
    frame, layers = frame_of(rng.normal(size=(50, 3))), random_layers(sizes, rng)
    task = task_of(loss, rng.integers(2, size=50) * 1.0, rng.uniform(0, 2, 50))
    value, slopes = _core.NetworkModel(layers, -30, 30).gradient(frame, task)

    inputs, outputs = activations(layers, frame.dense())
    losses, delta = task.evaluate(outputs)[0], task.evaluate(outputs)[1][:, None] / 50
    assert value == pytest.approx(losses.mean(), abs=1e-5)
    for k in reversed(range(len(layers))):
        np.testing.assert_allclose(slopes[k][0], delta.T @ inputs[k], atol=1e-5)
        np.testing.assert_allclose(slopes[k][1], delta.sum(axis=0), atol=1e-5)
        delta = delta @ layers[k][0] * (inputs[k] > 0)

    def moved(k, part, index, step):
        copies = [[array.copy() for array in layer] for layer in layers]
        copies[k][part][index] += step
        return _core.NetworkModel(copies, -30, 30).gradient(frame, task)[0]

    for k, layer in enumerate(slopes):
        for part, slope in enumerate(layer):
            differences = [
                (moved(k, part, index, 1e-4) - moved(k, part, index, -1e-4)) / 2e-4
                for index in np.ndindex(slope.shape)
            ]
            np.testing.assert_allclose(slope.ravel(), differences, atol=2e-3)


def test_it_learns_an_interaction_and_ignores_rows_of_zero_weight():
    rng = np.random.default_rng(2)
    x, kept = rng.uniform(-1, 1, (1500, 2)), np.arange(1500) % 3 > 0
    truth, frame = 3 * x[:, 0] * x[:, 1], frame_of(x)
    task = task_of("squared", np.where(kept, rng.normal(truth, 0.2), 25), kept * 1.0)
    model = fit(Network().compiled(0), frame, task, 1500)
    assert np.sqrt(np.mean((predict(model, frame) - truth) ** 2)) < 0.15


def test_early_stopping_keeps_it_from_learning_noise():
    rng = np.random.default_rng(3)
    frame, task = frame_of(rng.normal(size=(300, 10))), task_of("squared", rng.normal(size=300))
    stopped, unstopped = (
        predict(fit(Network(32, 2, patience=patience).compiled(0), frame, task, 300), frame)
        for patience in (10, None)
    )
    assert stopped.std() < 0.3
    assert unstopped.std() > 0.8


def test_the_shape_is_as_given_or_chosen_by_held_out_loss():
    x = np.random.default_rng(4).normal(size=(600, 2))
    frame, task = frame_of(x), task_of("squared", np.abs(x).sum(axis=1))
    for network, shapes in [
        (Network(7, 2, epochs=1), [(7, 2), (7, 7), (1, 7)]),
        (Network([1, 24, 2], 1, epochs=60), [(24, 2), (1, 24)]),
    ]:
        model = fit(network.compiled(0), frame, task, 600)
        assert [weights.shape for weights, _ in model.layers] == shapes


@pytest.mark.parametrize(
    "options",
    [
        {"width": 0},
        {"width": []},
        {"width": [8, 10**6]},
        {"depth": 1.5},
        {"epochs": 0},
        {"patience": 0},
        {"batch_size": None},
        {"learning_rate": 0},
        {"learning_rate": 1e30},
        {"weight_decay": -1},
        {"weight_decay": None},
        {"weight_decay": 1000},
    ],
    ids=str,
)
def test_a_bad_option_is_named(options):
    with pytest.raises(InputError, match=next(iter(options))):
        Network(**options)
