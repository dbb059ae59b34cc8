"""The memory plan: plain arithmetic, done before the work, that sizes blocks or refuses the job."""

import math
import shutil
import tempfile
from dataclasses import asdict, dataclass, replace
from typing import Any

from bigspectral.blocks import process
from bigspectral.io.rows import Rows
from bigspectral.multilevel.eigen import EXTRA_VECTORS, block_width
from bigspectral.multilevel.graph import Graph
from bigspectral.neighbors.pairwise import needs_pairwise
from bigspectral.neighbors.projection import is_projected, searched_width
from bigspectral.settings import Settings, format_bytes, parse_bytes
from bigspectral.survey import chunk_rows, sample_size

MAX_ROWS = 2**31 - 2

# Of the memory that is free, the share taken when no limit is given.
_FREE_SHARE = 0.85
# What the process grows by whatever the data: libraries loaded late, and numba's compiler.
_LIBRARIES = 60e6
_COMPILER = 130e6
# PyNNDescent, compiling and running, and its workspace per row and neighbour.
_DESCENT = 900e6
_DESCENT_PER_ENTRY = 60
# The caller holds the row order, labels and confidences, and graphs that are small enough.
_CALLER_PER_ROW = 32
_GATHERED = 90e6
# Rows that a block needs from others, per row of its own.
_HALO = 2.0
# Blocks past this size gain nothing; below the smallest, threads gain nothing.
_LARGEST_BLOCK = 600_000
_SMALLEST_BLOCK = 6_000
# Exchanges between blocks grow as the square of their number.
_MOST_BLOCKS = 200
# Of a Dask worker's memory, what its running tasks may use; it needs the rest to hold results.
_WORKER_SHARE = 0.2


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


@dataclass(frozen=True)
class Job:
    """The sizes that decide what a fit needs."""

    n_rows: int
    #: Columns searched, entries of W per row, neighbours, and eigenvectors iterated.
    width: int
    entries: float
    k: int
    vectors: int
    n_clusters: int
    #: Bytes that each reading thread needs, and that the caller needs besides.
    reading: float = 0
    fixed: float = 0
    is_fit: bool = True

    @classmethod
    def of(
        cls, rows: Rows, settings: Settings, width: int | None = None, entries: float | None = None
    ) -> "Job":
        """`width` and `entries` replace upper bounds once the data has shown them."""
        (n, d), k = rows.shape, settings.n_neighbors
        chunk = min(n, chunk_rows(rows))
        reading, fixed = float(rows.read_memory(chunk)), 0.0
        if settings.is_precomputed:
            width, stored = 0, d if rows.nnz is None else rows.nnz / n
            reading += 60 * stored * chunk
            entries = entries or (1.6 * k if settings.uses_neighbors else stored)
        else:
            entries = n if settings.affinity == "rbf" else entries or 1.6 * k
            width = searched_width(d, settings) if width is None else width
            per_row = d if rows.nnz is None else 2 * rows.nnz / n
            fixed = min(n, sample_size(rows)) * (2 * rows.row_bytes + 8 * per_row)
            fixed += is_projected(settings) * d * 24 * searched_width(d, settings)
            if needs_pairwise(rows, settings):
                dense = settings.metric not in ("euclidean", "cosine")
                width, fixed = 0, fixed + n * (16 * d if dense else 24 * per_row) + _DESCENT
            reading += chunk * (rows.row_bytes + 4 * width)
        return cls.of_graph(n, entries, settings, width, reading, fixed)

    @classmethod
    def of_graph(
        cls,
        n: int,
        entries: float,
        settings: Settings,
        width: int = 0,
        reading: float = 0,
        fixed: float = 0,
    ) -> "Job":
        n_clusters = min(n, 20 if settings.n_clusters == "auto" else settings.n_clusters)
        count = max(1, settings.component_count(n_clusters) - 1)
        vectors = block_width(count) + min(count, EXTRA_VECTORS)
        if settings.tolerance < 1e-4:
            vectors *= 2
        return cls(
            n, width, entries, settings.n_neighbors, min(n, vectors), n_clusters, reading, fixed
        )

    @classmethod
    def of_result(cls, graph: Graph, width: int, vectors: int, k: int, rows: Rows | None) -> "Job":
        """Reading a result, or searching it for new rows."""
        job = cls(graph.n_rows, width, graph.n_entries / graph.n_rows, k, vectors, 0, is_fit=False)
        if rows is None:
            return job
        chunk = min(rows.shape[0], chunk_rows(rows))
        reading = rows.read_memory(chunk) + chunk * (24 * width + 60 * k + 8 * vectors)
        return replace(job, reading=reading, fixed=job.caller() + 8 * rows.shape[0])

    def per_row(self) -> dict[str, tuple[float, float]]:
        """Per stage, bytes per row of a running task's block, and bytes per row held meanwhile."""
        table, lists, graph, vectors = (
            4 * self.width + 16,
            8 * self.k,
            8 * self.entries + 32,
            4 * self.vectors,
        )
        if not self.is_fit:
            return {"neighbors": (max(table, graph, 2 * vectors), table + vectors)}
        # The coarse levels together are about half the graph again.
        held = table + 1.5 * graph
        return {
            "neighbors": (table + 3 * lists + (1 + _HALO) * (table + 2 * lists), 2 * table),
            "graph": (40 * self.entries, table + 2.5 * lists + graph),
            "spectrum": (graph + (6 + _HALO) * vectors, held + 6 * vectors),
            "labels": (graph + 30 * self.entries, held + graph / 2 + vectors),
        }

    def caller(self) -> float:
        gathered = self.is_fit * _GATHERED * min(1, self.n_rows / 100_000)
        dense = 64 * min(self.n_rows, 8 * self.n_clusters + 4 * self.vectors) ** 2
        return (
            _CALLER_PER_ROW * self.n_rows
            + gathered
            + min(dense, _GATHERED + 64 * (4 * self.vectors) ** 2)
        )


def resolve_threads(n_jobs: int | None) -> int:
    cores = process.usable_cores()
    return (
        cores
        if n_jobs is None
        else max(1, min(cores, n_jobs if n_jobs > 0 else cores + 1 + n_jobs))
    )


def resolve_limit(settings: Settings) -> int:
    return parse_bytes(settings.memory_limit) or int(
        process.resident() + _FREE_SHARE * process.free_memory()
    )


def make_plan(
    job: Job,
    settings: Settings,
    workers: list[dict[str, Any]],
    scratch: str | None,
    n_blocks: int | None = None,
) -> Plan:
    """Raises MemoryError if the job cannot fit. `n_blocks` is given once blocks exist."""
    if job.n_rows > MAX_ROWS:
        raise ValueError(
            f"The input has {job.n_rows:,} rows; the most that can be clustered is {MAX_ROWS:,}."
        )
    limit, n, costs = resolve_limit(settings), job.n_rows, job.per_row()
    base = process.resident() + _LIBRARIES + _COMPILER
    caller = max(job.caller(), job.fixed)
    task = max(working for working, _ in costs.values())
    held = n * max(kept for _, kept in costs.values())
    smallest = (
        math.ceil(n / n_blocks)
        if n_blocks
        else min(n, max(n / _MOST_BLOCKS, _SMALLEST_BLOCK * 50 / max(50, job.entries)))
    )
    smallest_task = job.reading + task * smallest
    descent = _DESCENT + _DESCENT_PER_ENTRY * job.k * smallest
    if settings.neighbor_search == "nndescent" and job.width and job.is_fit and not workers:
        base += descent
    # These graphs grow as the square of the rows, so they must fit whole rather than fill a disk.
    if settings.affinity in ("rbf", "epsilon") and job.is_fit:
        caller += held
    room = limit - base - caller
    if (needed := base + caller + (0 if workers else smallest_task)) > limit:
        raise MemoryError(_refusal(job, settings, needed, limit))
    if workers:
        threads = sum(worker["nthreads"] for worker in workers)
        allowance = min(
            _WORKER_SHARE * (w["memory_limit"] or limit) / w["nthreads"] for w in workers
        )
        if smallest_task > 2.5 * allowance:
            needs = format_bytes(smallest_task / (2.5 * _WORKER_SHARE))
            raise MemoryError(f"Each Dask worker needs about {needs} per thread for this job.")
    else:
        threads = max(1, min(resolve_threads(settings.n_jobs), int(room // smallest_task)))
        # Tasks may take most of the room, since blocks at rest can go to disk.
        allowance = 0.7 * room / threads
    if n_blocks is None:
        size = min(_LARGEST_BLOCK, max(smallest, (allowance - job.reading) / task))
        parallel = min(threads, max(1, round(n * job.entries / 16 / _SMALLEST_BLOCK)))
        n_blocks = min(n, parallel * math.ceil(n / size / parallel))
    threads = threads if workers else min(threads, n_blocks)
    running = {stage: threads * working * n / n_blocks for stage, (working, _) in costs.items()}
    running["neighbors"] += threads * job.reading
    busiest = max(running.values())
    is_short = not workers and held + busiest > 0.8 * room
    ceiling = int(limit - _COMPILER - caller - busiest) if is_short else None
    stages = {}
    for stage, (_, kept) in costs.items():
        at_rest = base - _COMPILER + n * kept
        # Tasks rarely peak together, and the compiler is usually not needed.
        stages[stage] = int(
            (
                base - _COMPILER
                if workers
                else min(at_rest, ceiling or at_rest) + 0.7 * running[stage]
            )
            + caller / 2
        )
    disk = int(is_short * held + (settings.store is not None and job.is_fit) * 0.7 * held)
    if (
        disk
        and not workers
        and disk > (free := shutil.disk_usage(scratch or tempfile.gettempdir()).free)
    ):
        raise OSError(
            28,
            f"The job needs up to {format_bytes(disk)} of disk, but {format_bytes(free)} is free",
            scratch or tempfile.gettempdir(),
        )
    return Plan(
        n_blocks,
        threads,
        limit,
        max(stages.values()),
        stages,
        ceiling,
        disk,
        len(workers),
    )


def _refusal(job: Job, settings: Settings, needed: float, limit: int) -> str:
    available = "the limit is" if settings.memory_limit else "the memory free for it is"
    subject, advice = "This job", "Raise memory_limit, or lower projection or n_components."
    if settings.affinity in ("rbf", "epsilon"):
        subject = (
            f"The {settings.affinity} graph, with about {job.n_rows * job.entries:,.0f} entries,"
        )
        advice = (
            "Use affinity='nearest_neighbors'"
            + " or a smaller epsilon" * (settings.affinity == "epsilon")
            + "."
        )
    return (
        f"{subject} needs about {format_bytes(needed * 1.02)} of memory, of which the process already "
        f"holds {format_bytes(process.resident())}, but {available} {format_bytes(limit)}. {advice}"
    )
