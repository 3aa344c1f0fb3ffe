"""Saving, resuming, refusing, and reading the stored format."""

import json
import runpy
import subprocess
import sys
import time
import warnings
from pathlib import Path

import numpy as np
import pytest

import tlgee
from tlgee.simulation import load
from tlgee.studies.simulation.checkpoint import read, write

VERSION_1 = Path(__file__).with_name("version_1.npz")

SCRIPT = """
import sys, time
import tlgee

def study(pause, **options):
    draw = lambda rng: time.sleep(pause) or tlgee.designs.linear(120, 100).draw(rng)
    imputer = tlgee.SamplerImputer(lambda X, size, rng: rng.normal(X[:, :1], 1, (len(X), size)))
    return tlgee.simulate(
        draw, tlgee.Mean(of=lambda X, y: y > 0), 0.6, methods=["drw-mi", "drw"], n_jobs=1,
        transfer=tlgee.Transfer(imputer=imputer, kappa=20), **options
    )

if __name__ == "__main__":
    study(0.2, reps=1000, checkpoint=sys.argv[1])
"""


@pytest.fixture
def path(tmp_path):
    return tmp_path / "study.npz"


def test_a_killed_study_resumes_in_another_process(assert_same, tmp_path, path):
    script = tmp_path / "script.py"
    script.write_text(SCRIPT)
    with subprocess.Popen([sys.executable, script, path]) as process:
        try:
            deadline = time.monotonic() + 120
            while not (path.exists() and load(path).reps > 1):
                assert process.poll() is None
                assert time.monotonic() < deadline
                time.sleep(0.05)
        finally:
            process.kill()
    reps, study = load(path).reps + 5, runpy.run_path(str(script))["study"]
    assert_same(study(0, reps=reps, checkpoint=path), study(0, reps=reps))


def test_a_study_extends_without_repeating_its_work_and_never_shrinks(run, assert_same, path):
    calls = []
    methods = ["drw-mi", "mi", ("own", lambda X, y, T: calls.append(1) or (y[0], 0, 1))]
    run(methods=methods, reps=20, checkpoint=path)
    extended = run(methods=methods, reps=23, checkpoint=path)
    assert len(calls) <= 23 + 5
    assert_same(extended, run(methods=methods, reps=23))
    assert_same(run(methods=methods, reps=3, checkpoint=path), run(methods=methods, reps=3))
    assert load(path).reps == 23


def test_an_interrupt_saves_what_is_finished(run, path):
    def draw(rng):
        if rng.bit_generator.seed_seq.spawn_key[0] == 4:
            raise KeyboardInterrupt
        return run.draw(rng)

    with pytest.raises(KeyboardInterrupt):
        run(draw=draw, checkpoint=path)
    assert load(path).replications.tolist() == [0, 1, 2, 3]


def test_gaps_left_by_workers_are_filled(run, assert_same, path):
    whole = run(checkpoint=path)
    with np.load(path) as file:
        arrays = {name: file[name] for name in file}
    kept = {
        name: values.take([0, 2, 5], axis=int(values.ndim > 1))
        for name, values in arrays.items()
        if name != "header"
    }
    np.savez(path, **arrays | kept)
    assert np.array_equal(load(path).estimates, whole.estimates[:, [0, 2, 5]])
    assert_same(run(checkpoint=path), whole)


def test_a_failed_save_leaves_the_earlier_file_whole(run, assert_same, path, monkeypatch):
    def half_written(file, **arrays):
        file.write(b"PK")
        raise OSError(28, "No space left on device")

    run(reps=2, checkpoint=path)
    before = path.read_bytes()
    monkeypatch.setattr(np, "savez", half_written)
    with pytest.warns(UserWarning, match="No space left"):
        assert_same(run(checkpoint=path), run())
    assert path.read_bytes() == before
    assert not list(path.parent.glob("*.tmp"))


@pytest.mark.skipif(sys.platform == "win32", reason="Windows has no such modes")
def test_a_save_keeps_the_files_mode(run, path):
    run(reps=2, checkpoint=path)
    path.chmod(0o640)
    run(checkpoint=path)
    assert (path.stat().st_mode & 0o777, load(path).reps) == (0o640, 6)


def test_a_second_writer_is_turned_away(run, path):
    seen = []

    def draw(rng):
        if rng.bit_generator.seed_seq.spawn_key[0] == 3:
            with pytest.raises(tlgee.InputError, match="in use by another study"):
                run(reps=9, checkpoint=path)
            seen.append(load(path).reps)
        return run.draw(rng)

    assert not run(draw=draw, checkpoint=path).failed.any()
    assert len(seen) == 1
    assert run(reps=9, checkpoint=path).reps == 9


@pytest.mark.parametrize("error", [MemoryError, OSError, RuntimeError])
@pytest.mark.parametrize("broken", [(0, 3), range(6)])
def test_a_failure_from_outside_is_tried_again(run, assert_same, path, error, broken):
    def draw(rng):
        if rng.bit_generator.seed_seq.spawn_key[0] in broken:
            raise error("the disk is away")
        return run.draw(rng)

    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        assert run(draw=draw, checkpoint=path).failed.sum() == len(broken)
    healed = run(checkpoint=path)
    assert_same(healed, run())
    assert_same(load(path), healed)


def test_a_second_try_keeps_what_had_succeeded(run, path):
    def flaky(fails):
        def estimator(X, y, T):
            if fails:
                raise OSError
            return y[0], -9, 9

        return estimator

    for fails in (True, False):
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            study = run(methods=[("a", flaky(fails)), ("b", flaky(not fails))], checkpoint=path)
    assert not study.failed.any()


def test_tlgees_own_verdicts_are_not_tried_again(run, path):
    def draw(rng):
        source, y, target = run.draw(rng)
        return source, y, target + 50 * (rng.random() < 0.5)

    assert 0 < run(draw=draw, checkpoint=path).failed.sum() < 6
    saved = path.stat().st_mtime_ns
    run(draw=draw, checkpoint=path)
    assert path.stat().st_mtime_ns == saved


def test_a_change_to_one_late_replication_is_noticed(run, path):
    def draw(rng):
        source, y, target = run.draw(rng)
        return source, y + (rng.bit_generator.seed_seq.spawn_key[0] == 37), target

    methods = [("own", lambda X, y, T: (y.mean(), -9, 9))]
    run(methods=methods, reps=60, checkpoint=path)
    with pytest.raises(tlgee.InputError, match="other data in replication 37"):
        run(draw=draw, methods=methods, reps=61, checkpoint=path)


def test_data_that_differ_only_in_their_last_bits_still_resume(run, path):
    def draw(rng):
        source, y, target = run.draw(rng)
        return source, np.nextafter(y, 9), target

    run(methods=["source"], reps=4, checkpoint=path)
    assert run(draw=draw, methods=["source"], checkpoint=path).reps == 6


def test_load_is_there_after_a_plain_import():
    script = f"import tlgee; assert tlgee.simulation.load({str(VERSION_1)!r}).reps == 5"
    subprocess.run([sys.executable, "-c", script], check=True)


def test_no_seed_takes_the_checkpoints(run, assert_same, path):
    first = run(reps=2, random_state=None, checkpoint=path)
    assert_same(run(random_state=None, checkpoint=path), run(random_state=first.random_state))


def shifted(by):
    return lambda X, y: y + by


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"draw": tlgee.designs.linear(120, 100).draw}, "other data"),
        ({"estimand": tlgee.Variance()}, "estimand="),
        ({"estimand": tlgee.Mean(of=shifted(0.001))}, "another result by drw-mi"),
        ({"truth": 0.3001}, "truth="),
        ({"transfer": tlgee.Transfer(overlap="trim")}, "transfer="),
        ({"methods": ["drw-mi"]}, "methods="),
        ({"methods": ["drw-mi", ("own", lambda *data: (0, -1, 2))]}, "another result by own"),
        ({"random_state": 1}, "random_state="),
        ({"alpha": 0.1}, "alpha="),
        ({"n_boot": 10}, "n_boot="),
        ({"by": 0}, "by="),
    ],
)
def test_a_different_study_is_refused_and_left_untouched(run, path, change, message):
    call = {
        "estimand": tlgee.Mean(of=shifted(0)),
        "methods": ["drw-mi", ("own", lambda *data: (0, -1, 1))],
        "checkpoint": path,
    }
    run(**call, reps=1)
    before = path.read_bytes()
    with pytest.raises(tlgee.InputError, match=f"different study.*{message}"):
        run(**call | change)
    assert path.read_bytes() == before


def test_a_change_is_seen_when_the_first_replication_failed(run, path):
    def estimator(value):
        first = run.draw(np.random.default_rng(np.random.SeedSequence(0, spawn_key=(0, 0))))[1][0]
        return [("own", lambda X, y, T: (np.nan if y[0] == first else value, 0, 9))]

    assert run(methods=estimator(1), checkpoint=path).failed[0, 0]
    with pytest.raises(tlgee.InputError, match=r"replication \d now gives"):
        run(methods=estimator(2), checkpoint=path)


def test_files_that_are_not_checkpoints_are_refused_and_left_untouched(run, path):
    def archive(**arrays):
        np.savez(path, **arrays)
        return path.read_bytes()

    newer = json.dumps({"format": "tlgee-study", "version": 3}).encode()
    for content, message in [
        (b"", "not a whole"),
        (b"a,b\n1,2\n", "not a whole"),
        (VERSION_1.read_bytes()[:-100], "not a whole"),
        (archive(x=np.ones(3)), "no 'header'"),
        (archive(header=np.array([{}])), "allow_pickle"),
        (archive(header=np.frombuffer(newer, np.uint8)), "version 3; upgrade"),
    ]:
        path.write_bytes(content)
        with pytest.raises(tlgee.InputError, match=message):
            run(checkpoint=path)
        assert path.read_bytes() == content


def test_a_missing_folder_is_named(run, tmp_path):
    with pytest.raises(tlgee.InputError, match=r"absent.*cannot be written"):
        run(checkpoint=tmp_path / "absent" / "study.npz")


def version_1_study(path, middle=np.median):
    """The call that wrote version_1.npz. That file must never be written again."""

    def draw(rng):
        source, target, noise = rng.random((3, 300, 1))
        if noise[0] > 0.7:
            raise RuntimeError("unlucky")
        return source, (source + noise).ravel(), target

    transfer = tlgee.Transfer(
        ratio=tlgee.KnownRatio(lambda X: 1.0),
        imputer=tlgee.SamplerImputer(lambda X, size, rng: (X + 0.5).repeat(size, axis=1)),
    )
    methods = ["drw-mi", "drw", ("middle", lambda X, y, T: (middle(y), 0, 2))]
    return tlgee.simulate(
        draw, tlgee.Mean(), 1, reps=5, transfer=transfer, methods=methods, n_jobs=1,
        checkpoint=path,
    )  # fmt: skip


def test_version_1_opens():
    study = load(VERSION_1)
    assert (study.methods, study.names) == (["drw-mi", "drw", "middle"], ["mean"])
    assert study.errors[0, :2].tolist() == ["RuntimeError: unlucky", ""]
    assert study.estimates[:, 1, 0] == pytest.approx([0.9773413, 0.9889931, 0.986677])
    assert study.upper[:, 1, 0] == pytest.approx([1.0235542, 1.0184892, 2.0])


def test_version_1_is_saved_again_with_nothing_lost(path):
    write(path, read(VERSION_1))
    assert load(path).to_frame().equals(load(VERSION_1).to_frame())


def test_version_1_settings_and_data_are_still_recognised(path):
    # Results are compared last, and a better estimator may rightly change them. So one is changed
    # here on purpose: a refusal for that reason shows that all else matched.
    path.write_bytes(VERSION_1.read_bytes())
    with pytest.raises(tlgee.InputError, match="replication 1 now gives another result"):
        version_1_study(path, middle=np.mean)
