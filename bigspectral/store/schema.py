"""Store format 2, as docs/store.md describes it. Only the classes here are built from a store.

The quoted names are the format; the keywords are today's fields, which are free to change. A new
optional member is one line here, and older stores give its field the default.
"""

from bigspectral.blocks import Values
from bigspectral.blocks.records import Originals
from bigspectral.graph.blocked import Graph
from bigspectral.graph.components import Components, Membership
from bigspectral.graph.graph_blocks import GraphBlock
from bigspectral.labels.hierarchy import Hierarchy
from bigspectral.neighbors.projection import Projection
from bigspectral.neighbors.search import Method
from bigspectral.neighbors.table import Table
from bigspectral.neighbors.table_blocks import table_block
from bigspectral.pipeline.ids import IdBatch, Ids
from bigspectral.pipeline.report import Report
from bigspectral.pipeline.result import Affinity, Clustering, Grid, Layout, Result
from bigspectral.spectrum.eigenpairs import Spectrum
from bigspectral.spectrum.lobpcg import Iterate
from bigspectral.store.members import (
    Array,
    BlockList,
    LongArray,
    NamedArrays,
    Part,
    Public,
    RowArray,
    Value,
    WideArray,
)

FORMAT_VERSION = 2

IDS = Part(
    Ids,
    blocks=BlockList("batches", IdBatch.of_arrays),
    bounds=Array("bounds"),
    row_bytes=Value("row_bytes"),
    are_integers=Value("are_integers"),
    digest=Value("digest"),
)

TABLE = Part(
    Table,
    blocks=BlockList("rows", table_block),
    bounds=Array("bounds"),
    is_pairwise=Value("is_pairwise"),
    truth=Array("true_neighbors"),
    projection=Part(
        Projection,
        shift=Array("shift"),
        scale=Array("scale"),
        axes=WideArray("axes"),
        offset=Array("offset"),
        unit=Value("unit"),
        is_cosine=Value("is_cosine"),
        is_spherical=Value("is_spherical"),
        renormalizes=Value("renormalizes"),
        keeps_rest=Value("keeps_rest"),
        dropped=Value("dropped_variance"),
    ),
)

AFFINITY = Part(
    Affinity,
    graph=Part(
        Graph,
        blocks=BlockList("graph", GraphBlock.of_arrays),
        bounds=Array("bounds"),
        cuts=Array("halo_cuts"),
        n_entries=Value("n_entries"),
        gathered=Value("is_gathered"),
    ),
    unit=Value("unit"),
    layout=Part(
        Layout,
        n_input=Value("n_input"),
        order=LongArray("order"),
        copies=Array("copies"),
        originals=Array("originals"),
    ),
    components=Part(
        Components,
        blocks=BlockList("components", Membership.of_arrays),
        masses=Array("component_masses"),
        volumes=Array("component_volumes"),
    ),
    copies=BlockList("findable", Originals.of_arrays),
    is_renumbered=Value("is_renumbered"),
    method=Part(
        Method,
        name=Value("search"),
        recall=Value("recall"),
        projected_recall=Value("projected_recall"),
        n_visits=Value("search_visits"),
    ),
    n_distinct=Value("n_distinct"),
    facts=Value("input"),
    chosen=Value("chosen"),
    notes=Value("notes"),
)

ITERATE = Part(
    Iterate,
    vectors=BlockList("vectors", Values.of_arrays),
    values=Array("eigenvalues"),
    errors=Array("errors"),
    iterations=Value("iterations"),
)

SPECTRUM = Part(Spectrum, **ITERATE.members, residuals=Array("residuals"))

CLUSTERING = Part(
    Clustering,
    labels=RowArray("labels"),
    confidence=RowArray("confidence"),
    outlier_scores=RowArray("outlier_scores"),
    sizes=Value("sizes"),
    conductances=Value("conductances"),
    modularity=Value("modularity"),
    inertia=Value("inertia"),
    candidates=Value("candidates"),
    notes=Value("notes"),
    hierarchy=Part(
        Hierarchy, leaves=LongArray("leaves"), linkage=Array("linkage"), levels=Value("levels")
    ),
)

#: Less the fields that are steps of their own, which the record of this one names.
RESULT = Part(
    Result,
    report=Public("report", Report),
    clustering=CLUSTERING,
    grid=Part(
        Grid,
        dims=Value("dims"),
        coordinates=NamedArrays("coordinates"),
        attributes=Value("map_attributes"),
    ),
    lacks_ids=Value("lacks_ids"),
)

#: The kinds of step, by the names that their records give.
STEPS = {
    "ids": IDS,
    "table": TABLE,
    "affinity": AFFINITY,
    "spectrum": SPECTRUM,
    "result": RESULT,
    # These two are only checkpoints.
    "clustering": CLUSTERING,
    "iterate": ITERATE,
}
