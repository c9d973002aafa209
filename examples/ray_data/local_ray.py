"""A Ray instance on this machine that reports no usage and contacts no other host."""

import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory


@contextmanager
def started(cpus: int) -> Iterator[None]:
    if "ray" in sys.modules:
        raise RuntimeError(
            "start the local instance before importing Ray, which reads its settings then"
        )
    before = dict(os.environ)
    with TemporaryDirectory() as home:
        # Without this file in the home, Ray asks the clouds' metadata servers where it is, even
        # with the dashboard and the usage reports off.
        Path(home, "ray_bootstrap_config.yaml").write_text("{}")
        os.environ["HOME"] = home
        os.environ["RAY_USAGE_STATS_ENABLED"] = "0"
        # On Linux too, this keeps Ray on loopback. Otherwise it finds its address by opening a
        # socket toward a public DNS server.
        os.environ["RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER"] = "0"
        try:
            import ray

            # Stated counts keep it from looking for accelerators.
            counts = {"num_cpus": cpus, "num_gpus": 0, "resources": {"TPU": 0}}
            with ray.init("local", include_dashboard=False, object_store_memory=2**28, **counts):
                yield
        finally:
            os.environ.clear()
            os.environ.update(before)
