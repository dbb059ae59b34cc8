"""Fixtures that send small data down the routes meant for large data."""

import uuid
from dataclasses import replace
from types import SimpleNamespace

import pytest
from hypothesis import HealthCheck, settings

from bigspectral.blocks import engine
from bigspectral.graph import coarsening, precomputed
from bigspectral.neighbors import search, table
from bigspectral.pipeline import plan, session
from bigspectral.spectrum import solver
from bigspectral.store import checkpoints

settings.register_profile(
    "quick",
    derandomize=True,
    deadline=None,
    max_examples=25,
    database=None,
    suppress_health_check=[HealthCheck.function_scoped_fixture],
)
settings.load_profile("quick")

#: Options of a `LocalCluster` that is quiet and listens on this machine only.
LOOPBACK = {
    "host": "127.0.0.1",
    "dashboard_address": None,
    "scheduler_kwargs": {"dashboard": False, "dashboard_address": "127.0.0.1:0"},
    "silence_logs": 50,
}


def act_large(patch, n_blocks=7, spill=True):
    """Several blocks, approximate search, blocked coarse levels, and everything on disk."""
    patch(plan, "_count_blocks", lambda job: min(n_blocks, job.n_rows))
    patch(search, "_SMALL_WORK", 1e6)
    patch(search, "_FEW_VALUES", 5000)
    patch(table, "CELL_ROWS", 48)
    patch(coarsening, "GATHER_BELOW", 0)
    patch(precomputed, "_NETWORK_ENTRIES", 1)
    patch(precomputed, "_THREADED_ENTRIES", 0)
    patch(solver, "_DIRECT_ROWS", 0)
    patch(checkpoints, "LONG_STAGE_ROWS", 0)
    if spill:
        patch(engine, "_SPILL_BYTES", 0)
        # Always just past the ceiling. Asking the system would take longer than these tasks.
        patch(engine, "process", SimpleNamespace(resident=lambda: 2, release_freed=lambda: None))
        patch(session, "make_plan", lambda *args: replace(plan.make_plan(*args), ceiling=1))


@pytest.fixture
def out_of_core(monkeypatch):
    act_large(monkeypatch.setattr)


@pytest.fixture(params=["one block", "seven blocks on disk"])
def route(request):
    if request.param != "one block":
        request.getfixturevalue("out_of_core")


@pytest.fixture
def bucket(monkeypatch):
    """The URL of an empty bucket on an S3 server in this process."""
    from fsspec.config import conf
    from moto.server import ThreadedMotoServer
    from s3fs import S3FileSystem

    server = ThreadedMotoServer("127.0.0.1", 0, verbose=False)
    server.start()
    options = {
        "endpoint_url": "http://{}:{}".format(*server.get_host_and_port()),
        "key": "k",
        "secret": "s",
    }
    monkeypatch.setitem(conf, "s3", options)
    # The servers of one process share their buckets.
    S3FileSystem(**options).mkdir(name := uuid.uuid4().hex)
    yield f"s3://{name}"
    server.stop()
