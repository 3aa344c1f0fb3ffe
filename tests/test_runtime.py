"""Threads, processes, instruction levels, interruption, progress and imports."""

import ast
import contextlib
import io
import os
import pickle
import signal
import subprocess
import sys
import textwrap
import threading
from pathlib import Path

import numpy as np
import pytest
from threadpoolctl import threadpool_limits

import tlgee
from tlgee import Mean, Network, Quantile, Transfer, _core

posix = pytest.mark.skipif(os.name != "posix", reason="needs fork, signals or a pseudo-terminal")

PREAMBLE = """
import os, pickle, sys
import numpy as np
import tlgee
rng = np.random.default_rng(0)
source, target = rng.normal(size=(3000, 3)), rng.normal(0.3, 1, (3000, 3))
data = source, rng.normal(source[:, 0]), target
"""
LEARNERS = {
    "default": {},
    "draws": {"kappa": 1500},
    "sieve and kernel": {
        "ratio": tlgee.DivergenceRatio(),
        "imputer": tlgee.KernelImputer(None, 16),
    },
    "network": {
        "ratio": tlgee.DivergenceRatio(Network([4, 8], 1, epochs=3)),
        "imputer": tlgee.DensityRatioImputer(Network(8, 2, epochs=2)),
    },
}


def data(rows):
    rng = np.random.default_rng(0)
    source, target = rng.normal(size=(rows, 3)), rng.normal(0.3, 1, (rows, 3))
    return source, rng.normal(np.sin(source[:, 0]) + source[:, 1] * source[:, 2]), target


def answers(transfer):
    results = [transfer.estimate(each) for each in (Mean(), Quantile(0.4), tlgee.OLS([0]))]
    parts = [part for result in results for part in (result.params, result.conf_int())]
    return np.concatenate([np.ravel(p) for p in (*parts, transfer.ratio_, transfer.impute(2))])


def command(code):
    return [sys.executable, "-c", PREAMBLE + textwrap.dedent(code)]


def run(code, stdin=b"", **environment):
    options = {"env": {**os.environ, **environment}, "capture_output": True, "timeout": 300}
    return subprocess.run(command(code), input=stdin, **options)


def output(code, stdin=b"", **environment):
    finished = run(code, stdin, **environment)
    assert finished.returncode == 0, finished.stderr.decode()
    return finished.stdout


@contextlib.contextmanager
def child(code, **streams):
    """Start a Python process, which is ended on leaving, or if it hangs."""
    with subprocess.Popen(command(code), **streams) as process:
        watchdog = threading.Timer(300, process.kill)
        watchdog.start()
        try:
            yield process
        finally:
            watchdog.cancel()
            process.kill()


@pytest.mark.parametrize("learners", LEARNERS)
def test_the_same_bits_on_any_threads_on_a_second_call_and_from_a_pickle(learners):
    fits = [
        Transfer(**LEARNERS[learners], n_folds=2, n_threads=k).fit(*data(4500)) for k in (1, 2, 3)
    ]
    expected = answers(fits[0])
    for transfer in [*fits, pickle.loads(pickle.dumps(fits[0]))]:
        np.testing.assert_array_equal(answers(transfer), expected)


def test_the_dual_solve_gives_the_same_bits_on_any_threads():
    scores, weights = np.random.default_rng(0).normal(0.01, 1, (50_000, 4)), []
    for threads in (1, 2, 3):
        with threadpool_limits(threads, user_api="openmp"):
            weights.append(tlgee.el.solve(scores).weights.tobytes())
    assert len(set(weights)) == 1


def test_threadpoolctl_limits_the_core_and_n_threads_holds_for_one_call():
    counts = []

    def ratio(X):
        counts.append(_core.thread_count())
        return np.ones(len(X))

    for limit, n_threads in [(1, None), (3, None), (3, 2)]:
        with threadpool_limits(limit, user_api="openmp"):
            counts.clear()
            Transfer(ratio=tlgee.KnownRatio(ratio), n_threads=n_threads).fit(*data(50))
            assert set(counts) == {n_threads or limit}
            assert _core.thread_count() == limit


def test_threads_keep_within_the_quota_that_joblib_sees_unless_they_are_set():
    code = """
        if os.environ["OMP_NUM_THREADS"] == "unset":
            del os.environ["OMP_NUM_THREADS"]
        tlgee._core.set_thread_count(3)
        os.cpu_count = lambda: 8
        tlgee.el.solve([-1.0, 1.0])
        print(tlgee._core.thread_count())
    """
    counts = [output(code, LOKY_MAX_CPU_COUNT="1", OMP_NUM_THREADS=k) for k in ("unset", "3")]
    assert list(map(int, counts)) == [1, 3]


def test_the_thread_count_is_restored_after_an_error():
    before = _core.thread_count()
    with pytest.raises(tlgee.InputError):
        Transfer(n_threads=before + 1).fit([], [], [])
    assert _core.thread_count() == before


@posix
def test_a_child_forked_after_a_parallel_region_gives_the_same_bits():
    output("""
        import signal
        def scores():
            return tlgee.Transfer(n_threads=2).fit(*data).scores(tlgee.Quantile(0.5), 0).tobytes()
        expected = scores()
        if os.fork() == 0:
            signal.alarm(120)
            os._exit(scores() != expected)
        assert os.wait()[1] == 0
        assert scores() == expected
    """)


@pytest.mark.parametrize("level", _core.AVAILABLE_LEVELS)
def test_a_pickle_loads_under_each_instruction_level(level):
    fits = [Transfer(**options, n_folds=2).fit(*data(300)) for options in LEARNERS.values()]
    expected = [[each.estimate(Mean()).params[0], each.impute(20).mean()] for each in fits]
    code = """
        fits = pickle.load(sys.stdin.buffer)
        found = [[each.estimate(tlgee.Mean()).params[0], each.impute(20).mean()] for each in fits]
        pickle.dump((tlgee._core.LEVEL, found), sys.stdout.buffer)
    """
    pickled = pickle.dumps(fits)
    chosen, found = pickle.loads(output(code, pickled, TLGEE_ISA=level))
    assert b"tlgee._native" not in pickled
    assert chosen == level
    np.testing.assert_allclose(found, expected, atol=1e-3)


@pytest.mark.parametrize(
    ("available", "ceiling", "chosen"),
    [
        (("baseline", "avx2", "avx512"), "", "avx512"),
        (("baseline", "avx2", "avx512"), " AVX2 ", "avx2"),
        (("baseline", "avx2", "avx512"), "baseline", "baseline"),
        (("baseline",), "avx512", "baseline"),
    ],
)
def test_the_environment_sets_a_ceiling(monkeypatch, available, ceiling, chosen):
    monkeypatch.setattr(_core, "AVAILABLE_LEVELS", available)
    monkeypatch.setenv("TLGEE_ISA", ceiling)
    assert _core._choose_level() == chosen


def test_a_ceiling_below_every_built_level(monkeypatch):
    monkeypatch.setattr(_core, "AVAILABLE_LEVELS", ("avx512",))
    monkeypatch.setenv("TLGEE_ISA", "avx2")
    with pytest.raises(ImportError, match="no core"):
        _core._choose_level()


def test_an_unknown_level_stops_the_import():
    message = b"ImportError: TLGEE_ISA must be one of baseline, avx2, avx512, not 'sse9'"
    assert message in run("", TLGEE_ISA="sse9").stderr


def test_the_gil_is_released():
    """With switching off, another thread runs only if the core lets go, and it stops the loop."""
    output("""
        import threading
        scores, go, ran = rng.normal(size=(100_000, 3)), threading.Event(), []
        tlgee.el.solve(scores)
        sys.setswitchinterval(1000)
        threading.Thread(target=lambda: (go.wait(), ran.append(True))).start()
        go.set()
        for _ in range(5000):
            if not ran:
                tlgee._core.solve_dual(scores)
        assert ran
    """)


@posix
@pytest.mark.parametrize("threads", [1, 2])
def test_ctrl_c_stops_an_endless_fit_and_leaves_the_earlier_one(threads):
    code = f"""
        import signal
        signal.signal(signal.SIGINT, signal.default_int_handler)
        transfer = tlgee.Transfer(n_threads={threads}).fit(*data)
        expected = transfer.scores(tlgee.Mean(), 0)
        transfer.ratio = tlgee.DivergenceRatio(tlgee.Network(8, 1, epochs=10**9, patience=None))
        train = tlgee._core.cross_fit
        def announce():  # the core calls this from inside its loop
            tlgee._core.set_tick(lambda: None)
            print("training", flush=True)
        def cross_fit(*arguments):
            tlgee._core.set_tick(announce)
            return train(*arguments)
        tlgee._core.cross_fit = cross_fit
        try:
            transfer.fit(*data)
        except KeyboardInterrupt:
            tlgee._core.cross_fit = train
            assert np.array_equal(transfer.scores(tlgee.Mean(), 0), expected)
            transfer.ratio = None
            assert np.array_equal(transfer.fit(*data).scores(tlgee.Mean(), 0), expected)
            print("usable")
    """
    with child(code, stdout=subprocess.PIPE, text=True) as process:
        assert process.stdout.readline() == "training\n"
        process.send_signal(signal.SIGINT)
        assert process.stdout.read() == "usable\n"
        assert process.wait() == 0


BUSY_THREADS = {
    "in the core": "tlgee.Transfer().fit(*data).estimate(tlgee.Quantile(0.5)).conf_int()",
    "in a user's function": "transfer.estimate(tlgee.Moment(slow, 0)).conf_int()",
    "in another library's C++": "transfer.estimate(tlgee.Mean(of=hashing))",
}


def busy(work):
    return f"""
        import signal, threading, time
        import joblib
        signal.signal(signal.SIGINT, signal.default_int_handler)
        transfer, begun = tlgee.Transfer().fit(*data), threading.Event()
        def slow(X, y, theta):
            time.sleep(0.002)
            return np.tanh(y - theta[0])
        def hashing(X, y):
            for _ in range(8):
                np.unique(np.arange(10_000))
            return y
        def work():
            while True:
                {work}
                begun.set()
    """


@pytest.mark.parametrize("work", BUSY_THREADS.values(), ids=BUSY_THREADS)
def test_the_interpreter_exits_cleanly_beside_busy_daemon_threads(work):
    code = f"""{busy(work)}
        for _ in range(3):
            threading.Thread(target=work, daemon=True).start()
        begun.wait()
    """
    for _ in range(2):
        with child(code) as process:
            assert process.wait() == 0


@posix
@pytest.mark.parametrize("work", BUSY_THREADS.values(), ids=BUSY_THREADS)
def test_ctrl_c_ends_joblibs_threads_cleanly(work):
    code = f"""{busy(work)}
        threading.Thread(target=lambda: begun.wait() and print("busy", flush=True)).start()
        try:
            joblib.Parallel(3, prefer="threads")(joblib.delayed(work)() for _ in range(3))
        except KeyboardInterrupt:
            sys.exit(7)
    """
    with child(code, stdout=subprocess.PIPE, text=True) as process:
        assert process.stdout.readline() == "busy\n"
        process.send_signal(signal.SIGINT)
        assert process.wait() == 7


def fit_with(progress):
    return f"""
        tlgee._runtime.QUIET_SECONDS = 0
        tlgee.Transfer(progress={progress!r}, imputer=tlgee.KernelImputer()).fit(*data).impute(1)
    """


@posix
@pytest.mark.parametrize(("progress", "shown"), [("auto", True), (False, False)])
def test_progress_on_a_terminal(progress, shown):
    import fcntl
    import termios

    screen, terminal = os.openpty()
    fcntl.ioctl(terminal, termios.TIOCSWINSZ, np.array([24, 80, 0, 0], np.uint16).tobytes())
    text = b""
    with child(fit_with(progress), stderr=terminal) as process, open(screen, "rb", 0) as reader:
        os.close(terminal)
        with contextlib.suppress(OSError):  # how Linux says that the terminal has closed
            while chunk := reader.read(4096):
                text += chunk
        assert process.wait() == 0
    assert (b"tlgee: imputing" in text) if shown else (text == b"")


def test_progress_on_a_pipe_only_when_asked():
    quiet, asked = run(fit_with("auto")), run(fit_with(True))
    assert (quiet.returncode, quiet.stderr, quiet.stdout) == (0, b"", b"")
    assert b"tlgee: fitting" in asked.stderr


def test_a_missing_or_closed_error_stream_is_no_obstacle(monkeypatch):
    closed = io.StringIO()
    closed.close()
    for stream in [None, object(), closed]:
        monkeypatch.setattr(sys, "stderr", stream)
        assert Transfer().fit(*data(50)).ratio_.shape == (50,)


def test_the_import_loads_nothing_heavy():
    loaded = set(output("print(*sys.modules)").decode().split())
    heavy = {"pandas", "narwhals", "joblib", "tqdm", "matplotlib", "sklearn"}
    submodules = ["special", "stats", "linalg", "spatial", "optimize", "sparse", "integrate"]
    assert "tlgee.transfer" in loaded
    assert not loaded & {*heavy, *(f"scipy.{name}" for name in submodules)}


def declared(body):
    return {
        node.target.id if isinstance(node, ast.AnnAssign) else node.name: node
        for node in body
        if isinstance(node, ast.AnnAssign | ast.FunctionDef | ast.ClassDef)
    }


def public(names):
    return {name for name in names if not name.startswith("_")}


def test_the_stub_lists_what_the_core_exports():
    stub = declared(ast.parse(Path(_core.__file__).with_suffix(".pyi").read_text("utf-8")).body)
    native = vars(sys.modules[f"tlgee._native.{_core.LEVEL}"])
    assert public(stub) == public(native) | {"AVAILABLE_LEVELS", "LEVEL"}
    for name, node in stub.items():
        if isinstance(node, ast.ClassDef):
            assert public(declared(node.body)) == public(vars(native[name])), name
