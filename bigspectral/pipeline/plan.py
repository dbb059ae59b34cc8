"""The memory plan: plain arithmetic, done before the work, that sizes blocks or refuses the job."""

import errno
import math
import shutil
import tempfile
from collections import Counter
from collections.abc import Container
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import Any

from bigspectral.blocks import process
from bigspectral.pipeline.job import CACHED_DESCENT, DESCENT, Job
from bigspectral.pipeline.settings import Settings, format_bytes, parse_bytes

MAX_ROWS = 2**31 - 2

# Of the memory that is free, the share taken when no limit is given.
_FREE_SHARE = 0.85
# What the process grows by whatever the data: libraries loaded late, and numba's compiler.
_LIBRARIES = 60e6
_COMPILER = 150e6
# Blocks are sized as if the process started this large, so that their number, and with it the
# result, does not follow small differences between one start and the next.
_USUAL_START = 480e6
# Blocks past the largest size gain nothing; below the smallest, threads gain nothing.
_LARGEST_BLOCK = 600_000
_SMALLEST_BLOCK = 6_000
# Exchanges between blocks grow as the square of their number.
_MOST_BLOCKS = 128
# The share of the room that running tasks may take: here, where blocks at rest can go to disk,
# and on a Dask worker, which only starts to spill when it is mostly full.
_TASK_SHARE = 0.75
_WORKER_SHARE = 0.2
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

    @classmethod
    def measure(
        cls, settings: Settings, workers: list[dict[str, Any]], scratch: str | None
    ) -> "Machine":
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

    def after(self, earlier: "Plan", done: Container[str]) -> "Plan":
        """This plan, with what an earlier one expected of the stages that have run since."""
        past = {stage: size for stage, size in earlier.stages.items() if stage in done}
        stages = past | {stage: size for stage, size in self.stages.items() if stage not in past}
        return replace(self, stages=stages, peak=max(stages.values()))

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
    is_local, costs = not machine.workers, job.per_row()
    descends = job.descends and is_local
    start = machine.resident + _LIBRARIES * job.is_fit + job.axes + CACHED_DESCENT * descends
    compiler = _COMPILER * (job.is_fit or job.reading > 0)
    held, caller = n * max(kept for _, kept in costs.values()), job.caller()
    if settings.affinity in ("rbf", "epsilon") and job.is_fit:
        # These graphs grow as the square of the rows, so they must fit rather than fill a disk.
        caller += held
    room = machine.limit - start - compiler - caller
    least = _task_bytes(job, n / n_blocks if n_blocks else _smallest_block(job))
    if room < least * is_local:
        raise MemoryError(_refusal(job, settings, machine, machine.limit - room + least * is_local))
    if is_local:
        sizing_room = max(least, room - max(0, _USUAL_START - start - compiler))
        threads = min(machine.cores, int(room // least))
        # Smaller blocks do not make reading cheaper; fewer threads do.
        allowance = min(room, max(_TASK_SHARE * sizing_room / threads, 1.25 * job.reading))
    else:
        threads, allowance = _worker_allowance(machine, least)
    n_blocks = n_blocks or _count_blocks(job, threads, allowance)
    if is_local:
        threads = max(1, min(threads, n_blocks, int(room // _task_bytes(job, n / n_blocks))))
    busy = threads * _task_bytes(job, n / n_blocks)
    # If PyNNDescent has to compile, the blocks make way for it.
    is_short = is_local and held + busy + (DESCENT - CACHED_DESCENT) * descends > 0.8 * room
    ceiling = int(machine.limit - compiler - caller - busy) if is_short else None
    stages = {"projection": int(start + compiler / 6 + job.opening)} if job.axes else {}
    for stage, (working, kept) in costs.items():
        # Tasks rarely peak together, and the compiler is usually not needed.
        blocks = min(n * kept, max(0, (ceiling or math.inf) - start))
        blocks += 0.7 * threads * working * n / n_blocks
        stages[stage] = int(start + compiler / 6 + caller / 2 + blocks * is_local)
    stored = 0.7 * held * (settings.store is not None and job.is_fit)
    disk = int(is_short * held + stored + job.scratch)
    # Only a local store gives a scratch folder.
    beside_store = is_short * held + stored * bool(machine.scratch)
    _check_disks((machine.scratch, beside_store), (job.scratch_folder, job.scratch * is_local))
    _check_worker_disks(machine, held, job.scratch)
    peak, n_workers = max(stages.values()), len(machine.workers)
    return Plan(n_blocks, threads, machine.limit, peak, stages, ceiling, disk, n_workers)


def _task_bytes(job: Job, block_rows: float) -> float:
    """The peak of one task. A task that reads holds its share of the projected rows twice over."""
    working = max(working for working, _ in job.per_row().values()) * block_rows
    return max(working, job.reading + 2 * (4 * job.width + 16) * block_rows)


def _smallest_block(job: Job) -> float:
    # Blocks of a few thousand rows are mostly border, so a large graph is never cut that fine.
    floor = max(_SMALLEST_BLOCK, min(job.n_rows / 8, 5 * _SMALLEST_BLOCK)) * min(
        1, 50 / job.entries
    )
    return min(job.n_rows, max(job.n_rows / _MOST_BLOCKS, floor))


def _count_blocks(job: Job, threads: int, allowance: float) -> int:
    """The fewest blocks, in whole rounds of the threads, whose tasks keep to the allowance."""
    n, smallest = job.n_rows, _smallest_block(job)
    step = min(threads, max(1, round(n * job.entries / 16 / _SMALLEST_BLOCK)))
    count = step * math.ceil(n / _LARGEST_BLOCK / step)
    while _task_bytes(job, n / count) > allowance and n / count > smallest:
        count += step
    return min(n, count)


def _worker_allowance(machine: Machine, least: float) -> tuple[int, float]:
    """The cluster's threads, and what a task may use on its smallest worker."""
    per_thread = min((w["memory_limit"] or machine.limit) / w["nthreads"] for w in machine.workers)
    if least > per_thread / 2:
        raise MemoryError(
            f"Each Dask worker needs about {format_bytes(2 * least)} per thread for this job, "
            f"but one has {format_bytes(per_thread)}."
        )
    return sum(worker["nthreads"] for worker in machine.workers), max(
        _WORKER_SHARE * per_thread, 1.25 * least
    )


def _check_disks(*needs: tuple[str | None, float]) -> None:
    """Add up what each disk must hold. A folder of None is the system's temporary one."""
    totals: Counter[int] = Counter()
    for place, size in needs:
        if size:
            folder = place or tempfile.gettempdir()
            totals[device := Path(folder).stat().st_dev] += int(size)
            _check_disk(totals[device], shutil.disk_usage(folder).free, folder)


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
