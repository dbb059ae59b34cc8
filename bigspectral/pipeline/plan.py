"""The memory plan: plain arithmetic, done before the work, that finds room or refuses the job.

The data alone decide the blocks, and so the result. The machine decides only how many blocks are
worked on at once, and where the others wait.
"""

import errno
import math
import shutil
import tempfile
from collections import Counter
from collections.abc import Container
from dataclasses import asdict, dataclass, field, replace
from pathlib import Path
from typing import Any

from bigspectral.blocks import process
from bigspectral.pipeline.job import CACHED_DESCENT, DESCENT, Job
from bigspectral.pipeline.settings import Settings, format_bytes, parse_bytes

#: Row numbers are int32, and the largest stands for a new row.
MAX_ROWS = 2**31 - 2

# Of the memory that is free, the share taken when no limit is given.
_FREE_SHARE = 0.85
# Waiting blocks leave the rest of the limit to tasks whose blocks turn out larger than planned.
_FILLED_SHARE = 0.96
# What the process grows by whatever the data: libraries loaded late, and numba's compiler.
_LIBRARIES = 60e6
_COMPILER = 150e6
# Values that the search holds for a block: about 100 MB, which fits the smallest useful limit.
_BLOCK_VALUES = 7e6
# Exchanges grow as the square of the blocks, and halos thicken. So from this many on, their number
# grows only as this power of the rows.
_MANY_BLOCKS, _GROWTH = 16, 0.45
# Up to this many times the first size, which a thread with 8 GB can still hold.
_LARGEST_BLOCK = 35
# Later stages hold this much for a row, however few columns it has.
_LEAST_WIDTH = 50
# With fewer entries in the graph, a second thread gains nothing.
_THREADED_ENTRIES = 150_000
# The share of a Dask worker that running tasks may take. It only spills when it is mostly full.
_WORKER_SHARE = 0.3
# Dask's default for how full a worker gets before it spills.
_UNSPILLED_SHARE = 0.6


@dataclass(frozen=True)
class Machine:
    """What a call may use, measured once as it starts."""

    limit: int
    resident: int
    cores: int
    #: Each Dask worker's `nthreads`, `memory_limit` and free disk; empty without a cluster.
    workers: list[dict[str, Any]]
    #: The folder for scratch files; None for the system's.
    scratch: str | None
    #: Each folder's free disk at the first look, before the job has taken any of it.
    free_disk: dict[str, int] = field(default_factory=dict)

    @classmethod
    def measure(
        cls, settings: Settings, workers: list[dict[str, Any]], scratch: str | None
    ) -> Machine:
        resident, cores, n_jobs = process.resident(), process.usable_cores(), settings.n_jobs or -1
        limit = parse_bytes(settings.memory_limit) or resident + _FREE_SHARE * process.free_memory()
        cores = max(1, min(cores, n_jobs if n_jobs > 0 else cores + 1 + n_jobs))
        return cls(int(limit), resident, cores, workers, scratch)


@dataclass(frozen=True, repr=False)
class Plan:
    """How a fit will use memory and disk, in bytes."""

    n_blocks: int
    threads: int
    limit: int
    #: The expected peak resident size of this process, overall and per stage.
    peak: int
    stages: dict[str, int]
    #: New blocks go to disk once the process is this large; None if everything stays in memory.
    ceiling: int | None
    scratch: int
    #: Dask workers, or 0.
    n_workers: int
    #: The fewest tasks for a step on a cluster, so that the blocks of each fit its worker.
    n_tasks: int = 1

    def after(self, earlier: Plan, done: Container[str]) -> Plan:
        """This plan, with what an earlier one expected of the stages that have run since."""
        past = {stage: size for stage, size in earlier.stages.items() if stage in done}
        stages = past | {stage: size for stage, size in self.stages.items() if stage not in past}
        scratch = max(self.scratch, earlier.scratch * bool(past))
        return replace(self, stages=stages, peak=max(stages.values()), scratch=scratch)

    def to_dict(self) -> dict[str, Any]:
        return asdict(self)

    def __repr__(self) -> str:
        place = "in memory" if self.ceiling is None else "on disk when memory is short"
        place = f"on {self.n_workers} Dask workers" if self.n_workers else place
        lines = [
            ("Blocks", f"{self.n_blocks}, {place}"),
            ("Threads", str(self.threads)),
            ("Memory limit", format_bytes(self.limit)),
            ("Expected peak", format_bytes(self.peak)),
            *((f"  {stage}", format_bytes(size)) for stage, size in self.stages.items()),
            ("Scratch disk", f"up to {format_bytes(self.scratch)}"),
        ]
        return "\n".join(f"{name:<15}{text}" for name, text in lines)


def make_plan(job: Job, settings: Settings, machine: Machine, n_blocks: int | None = None) -> Plan:
    """Raises MemoryError if the job cannot fit. `n_blocks` is given once blocks exist."""
    if (n := job.n_rows) > MAX_ROWS:
        raise ValueError(f"The input has {n:,} rows; at most {MAX_ROWS:,} can be clustered.")
    is_local, costs, n_blocks = not machine.workers, job.costs(), n_blocks or _count_blocks(job)
    descends = job.descends and is_local
    start = machine.resident + _LIBRARIES * job.is_fit + job.axes + CACHED_DESCENT * descends
    compiler = _COMPILER * (job.is_fit or job.reading > 0)
    held = n * max(cost.held for cost in costs.values())
    most = n * max(cost.held + cost.reserve for cost in costs.values())
    # These graphs grow as the square of the rows, so they must fit rather than fill a disk.
    pinned = held * (settings.affinity in ("rbf", "epsilon") and job.is_fit)
    tasks = {stage: cost.task + cost.working * n / n_blocks for stage, cost in costs.items()}

    def busy(threads: int) -> float:
        """The most that the caller and its running tasks take in any one stage."""
        uses = (cost.caller + is_local * threads * tasks[stage] for stage, cost in costs.items())
        return pinned + max(job.opening, *uses)

    room = machine.limit - start - compiler
    if busy(1) > room:
        raise MemoryError(_refusal(job, settings, machine, start + compiler + busy(1)))
    if is_local:
        threads = max(t for t in range(1, min(machine.cores, n_blocks) + 1) if busy(t) <= room)
        n_tasks = 1
    else:
        threads = sum(worker["nthreads"] for worker in machine.workers)
        share = _WORKER_SHARE * _thread_memory(machine, max(tasks.values()))
        n_tasks = math.ceil(n * max(cost.working for cost in costs.values()) / share)
    # If PyNNDescent has to compile, the blocks make way for it.
    is_short = (
        is_local and most + busy(threads) + (DESCENT - CACHED_DESCENT) * descends > 0.8 * room
    )
    ceiling = int(_FILLED_SHARE * machine.limit - compiler - busy(threads)) if is_short else None
    stages = {}
    for stage, cost in costs.items():
        # Tasks rarely peak together, and the compiler is usually not needed.
        blocks = min(n * cost.held, max(0, (ceiling or math.inf) - start))
        blocks += 0.7 * threads * tasks[stage]
        size = max((cost.caller + pinned) / 2 + blocks * is_local, job.opening * (cost.task > 0))
        stages[stage] = int(start + compiler / 6 + size)
    reused, rest = (n * size * (settings.store is not None and job.is_fit) for size in job.stored())
    # Only a local store gives a scratch folder, and only its blocks need no copy in scratch.
    is_beside = bool(machine.scratch)
    spilled = max(0, most - reused * is_beside - max(0, (ceiling or math.inf) - start))
    disk, beside_store = (
        int(spilled + reused + rest + job.scratch),
        spilled + (reused + rest) * is_beside,
    )
    _check_disks(
        machine, (machine.scratch, beside_store), (job.scratch_folder, job.scratch * is_local)
    )
    _check_worker_disks(machine, held, job.scratch)
    peak, n_workers = max(stages.values()), len(machine.workers)
    return Plan(n_blocks, threads, machine.limit, peak, stages, ceiling, disk, n_workers, n_tasks)


def _count_blocks(job: Job) -> int:
    """A power of two, which most numbers of threads and workers share evenly."""
    count = job.n_rows * (max(job.width, _LEAST_WIDTH) + 3 * job.entries) / _BLOCK_VALUES
    slowed = _MANY_BLOCKS * (count / _MANY_BLOCKS) ** _GROWTH
    count = max(min(count, slowed), count / _LARGEST_BLOCK)
    fewest = 1 + (job.n_rows * job.entries > _THREADED_ENTRIES)
    return min(job.n_rows, 2 ** math.ceil(math.log2(max(count, fewest))))


def _thread_memory(machine: Machine, task: float) -> float:
    """What a thread has on the smallest worker, which must be enough for one block's task."""
    per_thread = min((w["memory_limit"] or machine.limit) / w["nthreads"] for w in machine.workers)
    if task > per_thread / 2:
        raise MemoryError(
            f"Each Dask worker needs about {format_bytes(2 * task)} per thread for this job, "
            f"but one has {format_bytes(per_thread)}."
        )
    return per_thread


def _check_disks(machine: Machine, *needs: tuple[str | None, float]) -> None:
    """Add up what each disk must hold. A folder of None is the system's temporary one."""
    totals: Counter[int] = Counter()
    for place, size in needs:
        if size:
            folder = place or tempfile.gettempdir()
            totals[device := Path(folder).stat().st_dev] += int(size)
            free = machine.free_disk.setdefault(folder, shutil.disk_usage(folder).free)
            _check_disk(totals[device], free, folder)


def _check_worker_disks(machine: Machine, held: float, decoded: int) -> None:
    """Each worker may decode the whole input, and spills its share of what does not fit."""
    for worker in machine.workers:
        memory = _UNSPILLED_SHARE * (worker["memory_limit"] or math.inf)
        spilled = held / len(machine.workers) - memory
        for needed, disk in ((spilled, "spill_disk"), (decoded, "temporary_disk")):
            if needed > 0:
                place = f"the {disk.replace('_', ' ')} of the worker {worker['address']}"
                _check_disk(needed, worker[disk], place)


def _check_disk(needed: float, free: int, place: str) -> None:
    if needed > free:
        message = (
            f"The job needs up to {format_bytes(needed)} of disk; {format_bytes(free)} is free"
        )
        raise OSError(errno.ENOSPC, message, place)


def _refusal(job: Job, settings: Settings, machine: Machine, needed: float) -> str:
    available = "the limit is" if settings.memory_limit else "the memory free for it is"
    subject, advice = (
        "This job",
        "Raise memory_limit, or lower n_neighbors, projection or n_components",
    )
    if settings.affinity in ("rbf", "epsilon"):
        entries = job.n_rows * job.entries
        subject = f"The {settings.affinity} graph, with about {entries:,.0f} entries,"
        advice = "Use affinity='nearest_neighbors'"
        advice += " or a smaller epsilon" * (settings.affinity == "epsilon")
    return (
        f"{subject} needs about {format_bytes(needed * 1.02)} of memory, counting the "
        f"{format_bytes(machine.resident)} that the process already holds, but {available} "
        f"{format_bytes(machine.limit)}. {advice}."
    )
