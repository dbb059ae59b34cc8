"""Fits on real `dask scheduler` and `dask worker` processes, all on this machine."""

import logging
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from xxhash import xxh3_64_hexdigest

from benchmarks import inputs
from benchmarks.bench import ROOT, Bench
from benchmarks.inputs import Data
from benchmarks.markdown import duration, gigabytes, grid, number, ratios, score
from benchmarks.methods import dask_ml, measure, ours
from benchmarks.processes import isolated, peak_memory, timed

_LOOPBACK = ["--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0"]
# Four blocks, which reach each of the workers whose time is compared.
_WARM_UP_ROWS = 250_000
_COSTS = ("bytes_moved", "client_cpu", "scheduler_cpu", "tasks", "messages")


@contextmanager
def cluster(bench: Bench, n_workers: int, memory: str) -> Iterator[str]:
    """Yields the scheduler's file once all the one-thread workers have joined."""
    from distributed import Client

    with ExitStack() as stack:
        folder = stack.enter_context(tempfile.TemporaryDirectory(dir=bench.work))
        log = stack.enter_context((bench.work / "cluster.log").open("w"))
        file = str(Path(folder, "scheduler.json"))
        worker = ["worker", "--nthreads=1", f"--memory-limit={memory}", "--local-directory", folder]
        for words in (["scheduler", "--port=0"], *[worker] * n_workers):
            command = [sys.executable, "-m", "dask", *words, *_LOOPBACK, "--scheduler-file", file]
            process = subprocess.Popen(command, cwd=ROOT, stdout=log, stderr=log)
            stack.enter_context(process)
            stack.callback(process.terminate)
        with Client(scheduler_file=file, timeout=60, set_as_default=False) as client:
            client.wait_for_workers(n_workers, timeout=300)
        yield file


def _scheduled(dask_scheduler: Any) -> tuple[float, int, int]:
    """Its processor time, the tasks that have finished, and the messages among them."""
    done = {name: p.state_counts["memory"] for name, p in dask_scheduler.task_prefixes.items()}
    return time.process_time(), sum(done.values()), done.get("send", 0)


class StageCosts(logging.Handler):
    """Reads the cluster's counters whenever the library logs the end of a stage."""

    def __init__(self, client: Any) -> None:
        super().__init__()
        self.client, self.stages = client, {}
        self.before = self.counters()

    def counters(self) -> tuple[float, ...]:
        sent = self.client.run(lambda dask_worker: dask_worker.transfer_outgoing_bytes_total)
        return sum(sent.values()), time.process_time(), *self.client.run_on_scheduler(_scheduled)

    def emit(self, record: logging.LogRecord) -> None:
        if " took " in record.msg:
            now, stage = self.counters(), self.stages.setdefault(record.args[0], {})
            for name, after, before in zip(_COSTS, now, self.before, strict=True):
                stage[name] = stage.get(name, 0) + after - before
            self.before = now


def fit_on(file: str, data: Data, warm_up: Data) -> dict:
    from distributed import Client

    with Client(scheduler_file=file) as client:
        workers = set(client.run(os.getpid).values())
        ours(warm_up.path, warm_up)
        logger, costs = logging.getLogger("bigspectral"), StageCosts(client)
        logger.setLevel(logging.INFO)
        logger.addHandler(costs)
        (labels, stages), figures = timed(partial(ours, data.path, data), repeat=False)
        figures |= {
            "restarted": len(workers - set(client.run(os.getpid).values())),
            "worker_peak": max(client.run(peak_memory).values()),
        }
    return (
        figures
        | data.scores(labels)
        | {"stages": stages, "costs": costs.stages, "n_rows": len(labels), "digest": digest(labels)}
    )


def digest(labels: np.ndarray) -> str:
    return xxh3_64_hexdigest(labels.tobytes())[:8]


def on_threads(data: Data, warm_up: Data) -> dict:
    ours(warm_up.path, warm_up)
    (labels, stages), figures = timed(partial(ours, data.path, data), repeat=False)
    return figures | data.scores(labels) | {"stages": stages, "digest": digest(labels)}


def no_cluster(bench: Bench, n_rows: int, memory: str) -> dict:
    data = inputs.digits(bench, n_rows).but(settings={"memory_limit": memory})
    return isolated(on_threads, data, inputs.digits(bench, _WARM_UP_ROWS))


def dask_ml_on(file: str, data: Data, limit: float) -> dict:
    from distributed import Client

    with Client(scheduler_file=file):
        return measure(dask_ml, data, limit)


def on_workers(bench: Bench, n_rows: int, n_workers: int, memory: str) -> dict:
    data, warm_up = inputs.digits(bench, n_rows), inputs.digits(bench, _WARM_UP_ROWS)
    with cluster(bench, n_workers, memory) as file:
        return isolated(fit_on, file, data, warm_up)


def beside_dask_ml(bench: Bench) -> dict:
    data = inputs.mnist(bench)
    with cluster(bench, 2, "4GB") as file:
        figures = isolated(fit_on, file, data, data)
        if "dask-ml" in bench.peers:
            limit = bench.peer_limit(figures["seconds"])
            figures["dask-ml"] = isolated(dask_ml_on, file, data.streamed(), limit=limit)
    return figures


def best_of_three(cell: Callable[[Bench], dict]) -> Callable[[Bench], dict]:
    """For short runs whose ratio is published, since one differs from the next by a fifth."""
    return lambda bench: min((cell(bench) for _ in range(3)), key=lambda run: run["seconds"])


CELLS = {
    "mnist-2-workers": beside_dask_ml,
    "1m-no-cluster": best_of_three(partial(no_cluster, n_rows=inputs.MILLION, memory="4GB")),
    "1m-2-workers": best_of_three(
        partial(on_workers, n_rows=inputs.MILLION, n_workers=2, memory="2GB")
    ),
    **{
        f"1m-{n}-workers": partial(on_workers, n_rows=inputs.MILLION, n_workers=n, memory="2GB")
        for n in (4, 8, 16, 32)
    },
    "3m-no-cluster": partial(no_cluster, n_rows=3 * 10**6, memory="3GB"),
    "3m-3-workers": partial(on_workers, n_rows=3 * 10**6, n_workers=3, memory="1GB"),
}


def table(results: dict[str, dict]) -> str:
    runs, costs = [], []
    for name, cell in results.items():
        peaks = gigabytes(cell["peak"]), gigabytes(cell.get("worker_peak"))
        outcome = score(cell, "accuracy"), cell["digest"]
        runs.append([name, duration(cell), *outcome, *peaks, number(cell.get("restarted"), "d")])
        if peer := cell.get("dask-ml"):
            runs.append([f"{name}, dask-ml", duration(peer), score(peer, "accuracy"), *"––––"])
        if stages := cell.get("costs"):
            moved, *seconds, tasks, sent = (sum(s[key] for s in stages.values()) for key in _COSTS)
            counts = tasks - sent, sent, moved / cell["n_rows"]
            costs.append([name, *(f"{count:,.0f}" for count in counts), *map(number, seconds)])
    pairs = {
        "Two workers over two threads": ("1m-2-workers", "1m-no-cluster"),
        "Three workers of 1 GB over one process under 3 GB": ("3m-3-workers", "3m-no-cluster"),
    }
    first = [
        "Cell",
        "Seconds",
        "Accuracy",
        "Labels' hash",
        "Client's peak, GB",
        "Worker's peak, GB",
    ]
    second = ["Cell", "Steps' tasks", "Messages", "Bytes a row", "Client's CPU, s"]
    tables = grid([*first, "Restarted"], runs), grid([*second, "Scheduler's CPU, s"], costs)
    return "\n\n".join([tables[0], ratios(results, pairs), tables[1]])
