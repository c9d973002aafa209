from collections import Counter, defaultdict

import pytest


@pytest.fixture(autouse=True)
def check_bounds(monkeypatch):
    monkeypatch.setenv("QNNC_CHECK_BOUNDS", "1")


def pytest_addoption(parser):
    parser.addoption("--seeds", metavar="FIRST:END", help="the random graphs to check")
    parser.addoption("--fuzz-target", help="run every random graph on this target")
    parser.addoption("--fuzz-kind", help="draw only graphs of this class, such as SteeredGraph")
    parser.addoption("--no-shrink", action="store_true", help="save a failing graph as it is")


def pytest_generate_tests(metafunc):
    if "seed" in metafunc.fixturenames:
        first, _, end = (metafunc.config.getoption("--seeds") or "0:38").partition(":")
        metafunc.parametrize("seed", range(int(first), int(end or int(first) + 1)))


def pytest_terminal_summary(terminalreporter, config):
    if not config.getoption("--seeds"):
        return
    counts = defaultdict(Counter)
    for report in terminalreporter.getreports("passed"):
        for kind, names in dict(report.user_properties).get("covered", {}).items():
            counts[kind].update(names)
    terminalreporter.section("graphs that passed")
    for kind, counter in counts.items():
        terminalreporter.line(f"{kind}: " + ", ".join(f"{k} {n}" for k, n in counter.most_common()))
