"""Chooses where the work runs: on the active Dask cluster if there is one, else on threads."""

import math
import sys
from collections.abc import Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass, field, replace
from typing import Any

from bigspectral.blocks import HERE, Engine, process
from bigspectral.blocks.progress import Progress
from bigspectral.inputs.rows import Rows
from bigspectral.pipeline.job import Job
from bigspectral.pipeline.plan import Machine, Plan, make_plan
from bigspectral.pipeline.settings import Settings


@dataclass
class Session:
    """An engine and the plan that it follows."""

    settings: Settings
    engine: Engine
    machine: Machine
    job: Job = field(init=False)
    plan: Plan = field(init=False)

    def revise(self, job: Job, n_blocks: int | None = None) -> None:
        """Plan for the job: at the start, and again once the data shows what was only bounded."""
        if not job.width and hasattr(self, "job"):
            # What the search brought into the process stays there.
            kept = {
                name: getattr(self.job, name) for name in ("axes", "descends", "caller_per_row")
            }
            job = replace(job, **kept)
        self.job, plan = job, make_plan(job, self.settings, self.machine, n_blocks)
        self.plan = plan.after(getattr(self, "plan", plan), self.engine.progress.timings)
        self.engine.follow(plan.threads, plan.ceiling or math.inf, plan.n_tasks)

    def leave_rows(self) -> None:
        """Once the search is over, blocks are narrow, and a cluster needs fewer tasks for them."""
        if self.machine.workers:
            self.revise(replace(self.job, width=0, reading=0, opening=0), self.plan.n_blocks)

    def reader(self, rows: Rows) -> Engine:
        """The engine for the first pass, which stays with rows that this process has parsed."""
        return HERE if rows.is_parsed and self.machine.workers else self.engine


@contextmanager
def open_session(
    job: Job, settings: Settings, scratch: str | None = None, n_blocks: int | None = None
) -> Iterator[Session]:
    progress = Progress(settings.verbose)
    workers: list[dict[str, Any]] = []
    if (client := _active_client()) is None:
        engine = Engine(scratch, progress)
    else:
        from bigspectral.blocks.cluster import ClusterEngine
        from bigspectral.blocks.workers import describe_workers

        engine = ClusterEngine(client, progress)
        workers = describe_workers(client)
    with closing(engine), process.serial_blas():
        session = Session(settings, engine, Machine.measure(settings, workers, scratch))
        session.revise(job, n_blocks)
        yield session


def _active_client() -> Any:
    if (distributed := sys.modules.get("distributed")) is None:
        return None
    try:
        # A fit that is itself a task stays on its worker: waiting on more tasks could deadlock.
        distributed.get_worker()
        return None
    except ValueError:
        pass
    try:
        return distributed.default_client()
    except ValueError:
        return None
