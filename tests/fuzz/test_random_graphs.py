"""Each seed is one graph, the same on every machine and in any order.

    pytest tests/fuzz --seeds 0:5000 -n auto

A graph that fails is shrunk, and saved in build/fuzz. Move it to tests/data/fuzz once it is mended,
and list it in `test_found_graphs.py`.
"""

from contextlib import contextmanager
from random import Random

import pytest
from hypothesis import HealthCheck, Phase, given, settings, strategies
from hypothesis.database import InMemoryExampleDatabase
from support import ROOT

from fuzz.graphs import draw_case
from fuzz.trial import Trial
from qnnc.runtime.emulation.lavapipe import LOOP_WAS_CUT

FOLDER = ROOT / "build" / "fuzz"


@contextmanager
def _kept_after_a_crash(case, stem):
    path = case.save(stem)
    try:
        yield
    finally:
        for each in path.parent.glob(f"{path.stem}.*"):
            each.unlink()


def test_random_graph(seed, request, record_property):
    trial, failed = Trial.of(seed, request.config.getoption("--fuzz-target")), []

    @strategies.composite
    def cases(draw):
        case = draw_case(draw, request.config.getoption("--fuzz-kind"))
        if not failed:
            # Hypothesis takes a failure that replays exactly for one that it has already shrunk.
            draw(strategies.booleans())
        return case

    @settings(
        database=InMemoryExampleDatabase(),
        phases=[Phase.reuse, Phase.shrink],
        derandomize=False,
        deadline=None,
        report_multiple_bugs=False,
        suppress_health_check=list(HealthCheck),
    )
    @given(cases())
    def check(case):
        with _kept_after_a_crash(case, FOLDER / f"{seed}-crash"):
            try:
                record_property("covered", trial.check(case))
            except Exception as error:
                if LOOP_WAS_CUT in str(error):
                    pytest.skip(LOOP_WAS_CUT)
                failed.append(case)
                error.add_note(f"{trial} fails on {case.save(FOLDER / str(seed))}")
                raise

    try:
        assert check.hypothesis.fuzz_one_input(Random(seed).randbytes(4096)), "too many choices"
    except Exception:
        if failed and not request.config.getoption("--no-shrink"):
            check()
        raise
