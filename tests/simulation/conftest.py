import pytest

import tlgee


@pytest.fixture(scope="session")
def run():
    """A small study whose draw is a closure; keywords replace any of its arguments."""

    def draw(rng):
        source, target = rng.normal(size=(120, 2)), rng.normal(0.3, 1, size=(100, 2))
        return source, source[:, 0] + rng.normal(size=120), target

    def run(**changes):
        call = {"draw": draw, "estimand": tlgee.Mean(), "truth": 0.3, "reps": 6, "n_jobs": 1}
        return tlgee.simulate(**call | changes)

    run.draw = draw
    return run


@pytest.fixture(scope="session")
def assert_same():
    def assert_same(first, second):
        assert not first.failed.all()
        assert first.to_frame().equals(second.to_frame())

    return assert_same
