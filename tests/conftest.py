import gc
import os

import pytest

os.environ["ORT_DISABLE_TELEMETRY"] = "1"

# IR is millions of small objects, which the collector would scan again and again.
gc.set_threshold(200_000)


def pytest_addoption(parser):
    parser.addoption(
        "--all-workloads",
        action="store_true",
        help="run every workload and slow test, not a subset",
    )
    parser.addoption(
        "--workload-targets", nargs="+", metavar="TARGET", help="run them on these, not on the host"
    )


def pytest_collection_modifyitems(config, items):
    if not config.getoption("--all-workloads"):
        config.hook.pytest_deselected(items=[each for each in items if "slow" in each.keywords])
        items[:] = [each for each in items if "slow" not in each.keywords]


@pytest.fixture(autouse=True)
def cache_dir(tmp_path_factory, monkeypatch):
    """Each test compiles afresh, and none touches the user's cache."""
    directory = tmp_path_factory.mktemp("cache")
    monkeypatch.setenv("QNNC_CACHE_DIR", str(directory))
    return directory
