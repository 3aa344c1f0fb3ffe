"""The same study on every back end."""

import os
import signal

import joblib
import pytest
from dask.distributed import Client, LocalCluster

import tlgee
from tlgee import _core

STUDY = {
    "estimand": [tlgee.Mean(of=lambda X, y: y**2), tlgee.Quantile(0.5)],
    "truth": [2.09, 0.3],
    "methods": ["drw-mi", "drw", ("first", lambda X, y, T: (y[:2], y[:2] - 1, y[:2] + 1))],
    "reps": 16,
}


@pytest.fixture(scope="module")
def serial(run):
    return run(**STUDY)


@pytest.mark.parametrize("backend", ["loky", "threading"])
def test_two_workers_give_the_results_of_one(run, assert_same, serial, backend):
    with joblib.parallel_config(backend):
        assert_same(run(**STUDY, n_jobs=2), serial)


def test_workers_are_other_processes_with_one_thread(run, monkeypatch):
    def report(X, y, target):
        return os.getpid(), _core.thread_count(), int(os.environ["OPENBLAS_NUM_THREADS"])

    monkeypatch.setenv("OPENBLAS_NUM_THREADS", "3")
    before = _core.thread_count()
    _core.set_thread_count(3)
    try:
        study = run(methods=[("report", report)], n_jobs=2)
        assert _core.thread_count() == 3
    finally:
        _core.set_thread_count(before)
    assert (study.lower == 1).all()
    assert os.getpid() not in study.estimates[0, 1:]
    assert (study.upper[0, 1:] == 1).all()


def test_a_back_end_that_cannot_stream_is_refused(run):
    with joblib.parallel_config("multiprocessing"), pytest.raises(tlgee.InputError, match="loky"):
        run(n_jobs=2)


@pytest.fixture(scope="module")
def cluster():
    options = {"host": "127.0.0.1", "dashboard_address": None, "threads_per_worker": 1}
    # Without a dashboard the scheduler still serves HTTP, so that is kept on loopback too.
    scheduler = {"dashboard": False, "dashboard_address": "127.0.0.1:0"}
    with (
        LocalCluster(n_workers=2, processes=True, scheduler_kwargs=scheduler, **options) as local,
        Client(local) as client,
    ):
        yield client


def test_dask_gives_the_same_results(run, assert_same, serial, cluster):
    with joblib.parallel_config("dask"):
        assert_same(run(**STUDY, n_jobs=-1), serial)


def test_a_killed_dask_worker_changes_nothing(run, assert_same, serial, cluster, tmp_path):
    victims, mark, draw = set(cluster.run(os.getpid).values()), tmp_path / "killed", run.draw

    def deadly(rng):
        replication = rng.bit_generator.seed_seq.spawn_key[0]
        if replication == 9 and os.getpid() in victims and not mark.exists():
            mark.touch()
            os.kill(os.getpid(), getattr(signal, "SIGKILL", signal.SIGTERM))
        return draw(rng)

    with joblib.parallel_config("dask"):
        study = run(**STUDY, draw=deadly, n_jobs=-1)
    assert mark.exists()
    assert_same(study, serial)
    # The replacement must have started before the cluster can close cleanly.
    cluster.wait_for_workers(2, timeout=60)
