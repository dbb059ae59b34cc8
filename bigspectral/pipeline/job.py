"""What a job needs, as bytes per row and stage."""

from dataclasses import dataclass, replace
from typing import NamedTuple

from bigspectral.graph.blocked import Graph
from bigspectral.inputs.rows import Rows
from bigspectral.inputs.survey import chunk_rows, sample_size
from bigspectral.neighbors.pairwise import needs_pairwise
from bigspectral.neighbors.pca import VERY_WIDE
from bigspectral.neighbors.projection import searched_width
from bigspectral.neighbors.routes import PLAIN_ABOVE
from bigspectral.pipeline.settings import MAX_CUT_COMPONENTS, Settings
from bigspectral.spectrum.solver import start_width
from bigspectral.store.checkpoints import LONG_STAGE_ROWS

#: PyNNDescent while it compiles, as it does for most metrics, and once its kernels are cached.
DESCENT = 700e6
CACHED_DESCENT = 300e6
# Its workspace per row and neighbour.
_DESCENT_PER_ENTRY = 60
# A neighbour graph's entries per row and neighbour, once it is symmetric.
_ENTRIES = 1.6
# Rows that a block needs from others, per row of its own.
_HALO = 1.0
# The cells that a row usually visits, each with the row's number.
_VISITS = 128
# In more columns than this, the coarse levels may be twice the graph.
_FEW_COLUMNS = 8
# The caller holds the row order, labels and confidences, and graphs that are small enough.
# Their own working space is never in use beside a block's, and is no larger.
_CALLER_PER_ROW = 32
_GATHERED = 40e6
# With a store, most fits leave it only the cells' centres and the copies' numbers.
_STORING_CALLER_PER_ROW = 4
# A group's edges in the labelling, with those of the finer nodes that it is made from.
_PER_GROUP = 3000


class Cost(NamedTuple):
    """The bytes that one stage needs."""

    #: Per row: of a running task's block, and of all that waits meanwhile.
    working: float
    held: float
    #: In the calling process, beside the blocks.
    caller: float
    #: For each running task, whatever the size of its block.
    task: float = 0
    #: Per row, what may wait besides with the least favourable data.
    reserve: float = 0


@dataclass(frozen=True)
class Job:
    """The sizes that decide what a fit, or a use of its result, needs."""

    n_rows: int
    #: Columns searched, entries of W per row, neighbours, and eigenvectors iterated.
    width: int
    entries: float
    k: int
    vectors: int
    #: Bytes that each reading thread needs, and the caller at the start.
    reading: float = 0
    opening: float = 0
    #: Bytes of the projection's axes, which the caller holds throughout.
    axes: int = 0
    #: Temporary disk that reading takes, and where; None for the system's folder.
    scratch: int = 0
    scratch_folder: str | None = None
    descends: bool = False
    is_fit: bool = True
    #: Whether it makes the map, for which it coarsens the graph.
    lays_out: bool = False
    #: Groups of rows that the labelling searches in the calling process.
    groups: int = 0
    #: Bytes per row that the caller holds, or leaves to the blocks.
    caller_per_row: int = _CALLER_PER_ROW

    @classmethod
    def of(
        cls, rows: Rows, settings: Settings, width: int | None = None, entries: float | None = None
    ) -> Job:
        """A whole fit. `width` and `entries` replace upper bounds once the data has shown them."""
        (n, d), chunk = rows.shape, min(rows.shape[0], chunk_rows(rows))
        stored = d if rows.nnz is None else rows.nnz / n
        reading, opening, axes = float(rows.read_memory(chunk)), 0.0, 0
        if settings.is_precomputed:
            width, reading = 0, reading + 60 * stored * chunk
            entries = entries or (None if settings.uses_neighbors else stored)
        else:
            entries = n if settings.affinity == "rbf" else entries
            width = searched_width(d, settings.space) if width is None else width
            opening = min(n, sample_size(rows)) * (2 * rows.row_bytes + 12 * stored)
            if settings.space.is_projected and not needs_pairwise(rows, settings.space):
                axes = 4 * d * min(n, searched_width(d, settings.space))
                opening += axes * (0.15 if rows.nnz is not None and d > VERY_WIDE else 6)
            if needs_pairwise(rows, settings.space):
                is_dense = settings.metric not in ("euclidean", "cosine")
                width, opening = 0, opening + n * (16 * d if is_dense else 48 * stored) + DESCENT
            reading += chunk * (rows.row_bytes + 4 * width)
        job = cls.of_graph(n, entries or min(n, _ENTRIES * settings.neighbor_count(n, d)), settings)
        descends = settings.neighbor_search == "nndescent" and width > 0
        is_plain = settings.outliers == "keep" and width > 0
        if is_plain and settings.store and not settings.max_cluster_size and n >= LONG_STAGE_ROWS:
            job = replace(job, caller_per_row=_STORING_CALLER_PER_ROW)
        return replace(
            job,
            width=width,
            reading=reading,
            opening=opening,
            axes=axes,
            scratch=rows.scratch_bytes,
            scratch_folder=rows.scratch_folder,
            descends=descends,
        )

    @classmethod
    def of_graph(cls, n: int, entries: float, settings: Settings) -> Job:
        """The stages after the graph."""
        n_clusters = settings.n_clusters
        if n_clusters == "auto":
            # The plan is made again as soon as the count turns out higher.
            n_clusters = min(settings.max_clusters or MAX_CUT_COMPONENTS, MAX_CUT_COMPONENTS)
        count = min(n, settings.component_count(n_clusters, n))
        vectors = count and start_width(max(1, count - 1))
        # A tight tolerance takes float64.
        return cls(
            n,
            0,
            max(entries, 1),
            min(n, settings.neighbor_count(n)),
            min(n, vectors * (1 + (settings.tolerance < 1e-4))),
            groups=min(n, 6 * n_clusters),
        )

    @classmethod
    def of_result(cls, graph: Graph, width: int, vectors: int, k: int, rows: Rows | None) -> Job:
        """Reading a result, or searching it for new rows."""
        job = cls(graph.n_rows, width, graph.row_entries, k, vectors, is_fit=False)
        if rows is None:
            return job
        chunk = min(rows.shape[0], chunk_rows(rows))
        reading = rows.read_memory(chunk) + chunk * (24 * width + 60 * k + 8 * vectors)
        return replace(
            job, reading=reading, opening=_CALLER_PER_ROW / 2 * job.n_rows + 8 * rows.shape[0]
        )

    def stored(self) -> tuple[float, float]:
        """Bytes per row in a store: of the blocks that later stages use there, and of the rest."""
        return 4 * self.width + 8 * self.entries + 48, _CALLER_PER_ROW + 8 * self.vectors

    def costs(self) -> dict[str, Cost]:
        """By stage."""
        table, lists = 4 * self.width + 16, 8 * self.k
        graph, vectors = 8 * self.entries + 32, 4 * self.vectors
        per_row = self.caller_per_row * self.n_rows
        reading = {"projection": Cost(2 * table, table, self.opening / 2, self.reading)}
        if self.lays_out:
            return {"map": Cost(graph + 30 * self.entries, 2 * graph, per_row / 2)}
        if not self.is_fit:
            caller, working = max(self.opening, per_row / 2), max(table, graph, 2 * vectors)
            return {"result": Cost(working, table + vectors, caller, self.reading)}
        # Lists from within the block and with its visitors, and about one more of their finds.
        routed = table * (1 + (self.width > PLAIN_ABOVE)) + _VISITS + 3.5 * lists
        # A task has a second copy of its rows, in the form that the codes are made from.
        searching = 2.5 * (2 * table + _VISITS + 2 * lists)
        searching += self.descends * _DESCENT_PER_ENTRY * self.k
        # The coarse levels together are about as large as the graph again.
        held = table + 2 * graph
        bulk = graph * (not 0 < self.width <= _FEW_COLUMNS)
        caller = per_row + _GATHERED * min(1, self.n_rows * self.entries / 2e6)
        groups, dense = _PER_GROUP * self.groups, 64 * min(self.n_rows, 5 * self.vectors) ** 2
        # A search in memory, which has no blocks, takes what opening did.
        whole = self.opening * (not self.width)
        return (reading if self.reading else {}) | {
            "neighbors": Cost(searching, routed, whole),
            "graph": Cost(48 * self.entries, table + 2.5 * lists + graph, per_row / 2),
            "labels": Cost(graph + 30 * self.entries, held + graph, caller + groups),
            "spectrum": Cost(
                graph + (6 + _HALO) * vectors, held + 5 * vectors, caller + dense, reserve=bulk
            ),
        }
