"""The pipeline against a real scheduler and worker processes on this machine."""

import os
import signal

import dask.array as da
import numpy as np
import pytest
from distributed import Client, LocalCluster, Status, get_task_stream

import bigspectral
from bigspectral import SpectralClustering, build_affinity
from bigspectral.blocks import workers as remote
from bigspectral.blocks.cluster import ClusterEngine
from tests.conftest import LOOPBACK, act_large
from tests.problems import sheets

pytestmark = pytest.mark.slow

X = sheets(2500, columns=80)[0]


def fit(data=X, **options):
    return SpectralClustering(6, random_state=0, **options).fit(data)


@pytest.fixture(scope="module")
def cluster():
    with LocalCluster(n_workers=2, threads_per_worker=1, memory_limit="2GB", **LOOPBACK) as cluster:
        yield cluster


@pytest.fixture(autouse=True)
def three_blocks(monkeypatch):
    act_large(monkeypatch.setattr, n_blocks=3, spill=False)
    # The workers would not see this one.
    monkeypatch.setattr("bigspectral.neighbors.table.CELL_ROWS", 256)


def test_every_stage_runs_on_the_workers_and_gives_the_local_result(cluster):
    local = fit()
    with Client(cluster) as client, get_task_stream(client) as stream:
        model = fit(da.from_array(X, chunks=(700, 40)).persist())
        predicted, coarser = model.predict(X[:300] + 0.1), model.recluster(3).labels_
    names = {str(task["key"]).rsplit("-", 1)[0] for task in stream.data}
    assert {"check-features", "project", "host", "symmetrize", "residual"} <= names
    assert len({task["worker"] for task in stream.data}) == 2
    assert np.array_equal(model.labels_, local.labels_)
    assert np.array_equal(model.embedding_, local.embedding_)
    assert np.array_equal(predicted, local.predict(X[:300] + 0.1))
    assert np.array_equal(coarser, local.recluster(3).labels_)


def test_a_given_graph_and_textbook_labels_run_there_too(cluster):
    W, options = build_affinity(X), {"affinity": "precomputed", "assign_labels": "kmeans"}
    local = fit(W, **options)
    with Client(cluster):
        assert np.array_equal(fit(W, **options).labels_, local.labels_)


def test_a_worker_killed_in_each_stage_changes_nothing(cluster, monkeypatch):
    local, submit, killed = fit(), ClusterEngine._make, []
    steps = ["host", "symmetrize", "aggregate", "new products"]

    def submit_and_kill(engine, calls, title):
        blocks = submit(engine, calls, title)
        if title in steps:
            blocks[0].bundle.started()
            steps.remove(title)
            engine.client.wait_for_workers(2, timeout=120)
            # A nanny restarts only a worker that it has seen start.
            for nanny in cluster.workers.values():
                cluster.sync(nanny.process.running.wait, callback_timeout=120)
            pids = sorted(engine.client.run(os.getpid).values())
            killed.append(pids[0])
            os.kill(pids[0], signal.SIGKILL)
        return blocks

    monkeypatch.setattr(ClusterEngine, "_make", submit_and_kill)
    with Client(cluster) as client:
        model = fit()
        client.wait_for_workers(2, timeout=120)
    assert len(set(killed)) == 4
    assert np.array_equal(model.labels_, local.labels_)
    assert np.array_equal(model.embedding_, local.embedding_)


def test_a_run_on_object_storage_resumes_after_its_client_is_gone(cluster, bucket, monkeypatch):
    url, local = f"{bucket}/result.zarr", fit()
    with Client(cluster), monkeypatch.context() as patch:
        patch.setattr("bigspectral.pipeline.fitting.smallest_spectrum", None)
        with pytest.raises(TypeError):
            fit(store=url)
    monkeypatch.delattr("bigspectral.pipeline.affinity.neighbor_lists")
    with Client(cluster):
        assert np.array_equal(fit(store=url).labels_, local.labels_)
    assert np.array_equal(bigspectral.load(url).embedding_, local.embedding_)


@pytest.mark.parametrize("has_store", [False, True])
def test_a_csv_is_parsed_by_the_client_alone(cluster, tmp_path, has_store):
    np.savetxt(file := tmp_path / "rows.csv", X[:400], delimiter=",")
    rows, store = bigspectral.open_rows(file), tmp_path / "result.zarr"
    local = fit(rows)
    file.unlink()
    with Client(cluster):
        model = fit(rows, store=store if has_store else None)
        assert np.array_equal(model.labels_, local.labels_)
        assert np.array_equal(model.predict(rows), local.predict(rows))
    assert not list(store.glob("blocks/*.input*"))


def test_a_cluster_without_workers_says_so(monkeypatch):
    monkeypatch.setattr(remote, "WORKER_WAIT", 0.5)
    with (
        LocalCluster(n_workers=0, **LOOPBACK) as empty,
        Client(empty),
        pytest.raises(ValueError, match="no workers"),
    ):
        fit()


def test_an_adaptive_cluster_is_woken_from_no_workers(monkeypatch):
    monkeypatch.setattr(remote, "WORKER_WAIT", 3)
    with LocalCluster(n_workers=0, threads_per_worker=1, **LOOPBACK) as idle, Client(idle):
        idle.adapt(minimum=0, maximum=1, interval="200ms")
        assert fit(X[:300]).report_.plan["n_workers"] == 1


def test_workers_that_pause_are_waited_for(cluster, monkeypatch):
    def pause(dask_worker):
        # The memory monitor would otherwise resume it at once.
        dask_worker.memory_manager.memory_pause_fraction = False
        dask_worker.status = Status.paused
        dask_worker.loop.call_later(3, setattr, dask_worker, "status", Status.running)

    monkeypatch.setattr(remote, "WORKER_WAIT", 0.2)
    local = fit(X[:300])
    with Client(cluster) as client:
        client.run(pause)
        assert np.array_equal(fit(X[:300]).labels_, local.labels_)


def test_workers_without_the_package_are_named(cluster):
    hide = "import sys; sys.hidden, sys.modules['bigspectral'] = __import__('bigspectral'), None"
    with Client(cluster) as client:
        client.run(exec, hide, {})
        try:
            with pytest.raises(ValueError, match="needs bigspectral .* on tcp://127.0.0.1"):
                fit()
        finally:
            client.run(exec, "import sys; sys.modules['bigspectral'] = sys.hidden", {})
