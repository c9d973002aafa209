import os

import pytest

os.environ["ORT_DISABLE_TELEMETRY"] = "1"


def pytest_addoption(parser):
    parser.addoption(
        "--all-workloads", action="store_true", help="run every convolution workload, not a subset"
    )
    parser.addoption(
        "--workload-targets", nargs="+", metavar="TARGET", help="run them on these, not on the host"
    )


@pytest.fixture(autouse=True)
def cache_dir(tmp_path_factory, monkeypatch):
    """Each test compiles afresh, and none touches the user's cache."""
    directory = tmp_path_factory.mktemp("cache")
    monkeypatch.setenv("QNNC_CACHE_DIR", str(directory))
    return directory
