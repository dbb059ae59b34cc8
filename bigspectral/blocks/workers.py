"""Whether a Dask cluster has workers that can do the work, and what each of them has."""

import shutil
import tempfile
import time
from contextlib import suppress
from typing import Any

from distributed import Client

import bigspectral

#: Seconds to wait for a first worker, and for one to replace the last.
WORKER_WAIT = 20
# A batch queue or a new machine can take this long to supply one.
_EXPECTED_WORKER_WAIT = 1800
#: Seconds between looks at the cluster.
POLL = 1


class ClusterError(ValueError):
    """The cluster cannot do the work."""


def describe_workers(client: Client) -> list[dict[str, Any]]:
    """Each worker's threads, memory limit and free disk, once all are known to run this version."""
    require_workers(client)
    # A lambda travels by value, so it runs where the package is missing.
    version = lambda: __import__("bigspectral").__version__  # noqa: E731
    versions = client.run(version, on_error="return")
    try:
        versions["the scheduler"] = client.run_on_scheduler(version)
    except ImportError as error:
        versions["the scheduler"] = error
    for place, found in versions.items():
        if found != bigspectral.__version__:
            raise ClusterError(
                f"Every process of the cluster needs bigspectral {bigspectral.__version__}, but on "
                f"{place} importing it gave: {found}. Install it in that environment."
            )
    workers = client.scheduler_info(n_workers=-1)["workers"]
    disks = client.run(_free_disk, workers=list(workers))
    return [worker | {"address": address} | disks[address] for address, worker in workers.items()]


def _free_disk(dask_worker: Any) -> dict[str, int]:
    """Where Dask spills, and where readers decode."""
    folders = {"spill_disk": dask_worker.local_directory, "temporary_disk": tempfile.gettempdir()}
    return {name: shutil.disk_usage(folder).free for name, folder in folders.items()}


def require_workers(client: Client) -> None:
    """Wait for a worker that is running: for long if one is paused or has been asked for."""
    start = time.monotonic()
    while True:
        with suppress(TimeoutError):
            return client.wait_for_workers(1, timeout=min(POLL, WORKER_WAIT))
        waited, is_paused = time.monotonic() - start, bool(client.nthreads())
        is_expected = is_paused or getattr(client.cluster, "plan", None)
        if waited < (_EXPECTED_WORKER_WAIT if is_expected else WORKER_WAIT):
            continue
        if is_paused:
            raise ClusterError(
                f"Every Dask worker has been paused for {waited:.0f} s, most likely for lack of "
                "memory. Give the workers more."
            )
        raise ClusterError(
            f"The Dask cluster has had no workers for {waited:.0f} s. Start some, or close the "
            "client to run in this process."
        )
