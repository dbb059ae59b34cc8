"""Fits on real `dask scheduler` and `dask worker` processes, all on this machine."""

import logging
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from functools import partial
from pathlib import Path
from typing import Any

from benchmarks import inputs
from benchmarks.bench import ROOT, Bench
from benchmarks.inputs import Data
from benchmarks.markdown import duration, gigabytes, grid, number, ratios, score
from benchmarks.methods import dask_ml, measure, measure_ours, ours
from benchmarks.processes import isolated, peak_memory, timed

_LOOPBACK = ["--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0"]
_COSTS = ("bytes_moved", "client_cpu", "scheduler_cpu")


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
            client.wait_for_workers(n_workers, timeout=60)
        yield file


class StageCosts(logging.Handler):
    """Reads the cluster's counters whenever the library logs the end of a stage."""

    def __init__(self, client: Any) -> None:
        super().__init__()
        self.client, self.stages = client, {}
        self.before = self.counters()

    def counters(self) -> tuple[float, ...]:
        sent = self.client.run(lambda dask_worker: dask_worker.transfer_outgoing_bytes_total)
        scheduler = self.client.run_on_scheduler(lambda: time.process_time())
        return sum(sent.values()), time.process_time(), scheduler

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
    return figures | data.scores(labels) | {"stages": stages, "costs": costs.stages}


def dask_ml_on(file: str, data: Data, limit: float) -> dict:
    from distributed import Client

    with Client(scheduler_file=file):
        return measure(dask_ml, data, limit)


def on_workers(bench: Bench, n_rows: int, n_workers: int, memory: str) -> dict:
    data, warm_up = inputs.digits(bench, n_rows), inputs.mnist(bench, 20_000)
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


CELLS = {
    "mnist-2-workers": beside_dask_ml,
    "1m-no-cluster": lambda bench: measure_ours(
        inputs.digits(bench).streamed().but(settings={"memory_limit": "4GB"})
    ),
    "1m-1-worker": partial(on_workers, n_rows=inputs.MILLION, n_workers=1, memory="4GB"),
    "1m-2-workers": partial(on_workers, n_rows=inputs.MILLION, n_workers=2, memory="2GB"),
    "3m-3-workers": partial(on_workers, n_rows=3 * 10**6, n_workers=3, memory="1GB"),
}


def table(results: dict[str, dict]) -> str:
    runs, stages = [], []
    for name, cell in results.items():
        peaks = gigabytes(cell["peak"]), gigabytes(cell.get("worker_peak"))
        restarted = number(cell.get("restarted"), "d")
        runs.append([name, duration(cell), score(cell, "accuracy"), *peaks, restarted])
        if peer := cell.get("dask-ml"):
            runs.append([f"{name}, dask-ml", duration(peer, cell), score(peer, "accuracy"), *"–––"])
        for stage, cost in (
            cell["costs"].items() if name in ("1m-2-workers", "3m-3-workers") else ()
        ):
            seconds = cell["stages"][stage], cost["client_cpu"], cost["scheduler_cpu"]
            stages.append([name, stage, *map(number, seconds), gigabytes(cost["bytes_moved"])])
    pairs = {
        "One worker over two": ("1m-1-worker", "1m-2-workers"),
        "Two workers over no cluster": ("1m-2-workers", "1m-no-cluster"),
    }
    first = ["Cell", "Seconds", "Accuracy", "Client's peak, GB", "Worker's peak, GB", "Restarted"]
    second = ["Cell", "Stage", "Seconds", "Client's CPU, s", "Scheduler's CPU, s", "Moved, GB"]
    return "\n\n".join([grid(first, runs), ratios(results, pairs), grid(second, stages)])
