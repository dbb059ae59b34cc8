"""What a fit costs a cluster, on the route that large data takes, with workers in this process."""

import time
from collections import Counter
from contextlib import contextmanager

import numpy as np
import pytest
from distributed import Client, LocalCluster, default_client
from hypothesis import given
from hypothesis import strategies as st

from bigspectral import SpectralClustering
from bigspectral.blocks import Values, task_results
from bigspectral.blocks.cluster import _TASK_BYTES, ClusterEngine, _share_messages
from bigspectral.blocks.progress import Progress
from bigspectral.graph import coarsening
from tests.conftest import LOOPBACK, act_large
from tests.problems import sheets

pytestmark = pytest.mark.slow

X = sheets(4000, columns=12, n_clusters=8)[0].astype(np.float32)


def fit(**options):
    return SpectralClustering(8, n_neighbors=10, random_state=0, **options).fit(X)


@pytest.fixture(scope="module")
def local():
    with pytest.MonkeyPatch.context() as patch:
        act_large(patch.setattr, n_blocks=16, spill=False)
        patch.setattr(coarsening, "GATHER_BELOW", 20_000)
        yield fit()


@contextmanager
def cluster_of(n_workers, memory_limit=0):
    options = {
        "processes": False,
        "protocol": "tcp://",
        "threads_per_worker": 1,
        "memory_limit": memory_limit,
    }
    with LocalCluster(n_workers=n_workers, **options, **LOOPBACK) as cluster, Client(cluster):
        yield cluster


def costs(cluster, work):
    """What the work gives, the messages and other tasks that it takes, and the bytes it moves."""

    def read():
        prefixes, totals = cluster.scheduler.task_prefixes, Counter()
        for name, prefix in prefixes.items():
            totals["messages" if name == "send" else "tasks"] += prefix.state_counts["memory"]
        totals["bytes"] = sum(w.transfer_outgoing_bytes_total for w in cluster.workers.values())
        return totals

    before = read()
    return work(), read() - before


def test_any_number_of_workers_gives_the_same_labels_within_the_budgets(local, tmp_path):
    assert local.report_.chosen["neighbor_search"] == "cells"
    assert local._model.result.affinity.is_renumbered
    assert local.report_.eigen_iterations > 2
    spent = {}
    for n_workers in (1, 2, 8):
        with cluster_of(n_workers) as cluster:
            model, spent[n_workers] = costs(cluster, lambda: fit(store=tmp_path / str(len(spent))))
        assert np.array_equal(model.labels_, local.labels_)
        assert np.array_equal(model.embedding_, local.embedding_)
    assert spent[8]["tasks"] <= 4 * spent[2]["tasks"] <= 8 * spent[1]["tasks"] <= 8 * 400
    assert spent[8]["messages"] <= 12 * spent[2]["messages"] <= 12 * 120
    # A lone worker sends only what the client asks for, which hardly follows the rows.
    assert spent[8]["bytes"] - spent[1]["bytes"] <= 1000 * len(X)


@given(st.lists(st.sampled_from([1, 3e3, 1e5, 2e5, 1e6, np.inf]), max_size=64))
def test_a_shared_message_moves_less_in_vain_than_the_tasks_that_it_saves_would_cost(sizes):
    messages = _share_messages(sizes)
    assert sorted(sum(messages, [])) == list(range(len(sizes)))
    for message in (message for message in messages if len(message) > 1):
        assert sum(sizes[place] for place in message) <= _TASK_BYTES
    assert len(_share_messages([1] * len(sizes))) == min(1, len(sizes))


def test_spilled_results_are_written_once_travel_whole_and_free_their_disk(monkeypatch):
    monkeypatch.setattr(task_results, "_MAPPED_BYTES", 0)
    monkeypatch.setattr(task_results, "_SWEEP_SECONDS", 0.01)
    rows = [np.arange(9.0).reshape(3, 3) + number for number in range(4)]
    with cluster_of(2, memory_limit="100GB") as cluster:
        for worker in cluster.workers.values():
            worker.data.n = 0
        engine = ClusterEngine(default_client(), Progress())
        blocks = engine.map(lambda x: Values(x.T), rows)
        for _ in range(2):
            assert np.array_equal(engine.pick(blocks, "x"), np.swapaxes(rows, 1, 2))
        names = set(task_results._SPILLED)
        assert np.array_equal(blocks[3].bundle.future.result()[0].x, rows[3].T)
        del blocks
        for _ in range(3000):
            time.sleep(0.01 * (not names.isdisjoint(task_results._SPILLED)))
        assert names.isdisjoint(task_results._SPILLED)
    assert len(names) >= 4


def test_new_rows_travel_and_the_table_stays(local):
    with cluster_of(4) as cluster:
        labels, spent = costs(cluster, lambda: local.predict(X[:30]))
    assert np.array_equal(labels, local.labels_[:30])
    assert spent["bytes"] < X.nbytes / 2


def test_workers_may_join_and_leave_at_any_step(local, monkeypatch):
    make, sizes = ClusterEngine._make, {"host": 3, "vote": 2, "aggregate": 4, "residual": 1}

    def make_and_scale(engine, calls, title):
        if title in sizes:
            cluster.scale(size := sizes.pop(title))
            engine.client.wait_for_workers(size)
            engine._listed = -np.inf
        return make(engine, calls, title)

    monkeypatch.setattr(ClusterEngine, "_make", make_and_scale)
    with cluster_of(1) as cluster:
        assert np.array_equal(fit().embedding_, local.embedding_)
    assert not sizes
