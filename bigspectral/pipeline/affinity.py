"""The first half of the pipeline: from rows, or from a given matrix, to the graph."""

import warnings
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from bigspectral.blocks import Blocks, Engine, Values
from bigspectral.blocks.records import Originals
from bigspectral.graph import build, precomputed
from bigspectral.graph.blocked import Graph
from bigspectral.graph.components import find_components
from bigspectral.graph.migration import migrate
from bigspectral.inputs.rows import Rows
from bigspectral.inputs.survey import Survey, sample_size
from bigspectral.neighbors import pairwise, radius
from bigspectral.neighbors.descent import load_descent
from bigspectral.neighbors.finding import Request, neighbor_lists
from bigspectral.neighbors.index import Index
from bigspectral.neighbors.probes import RECALLS
from bigspectral.neighbors.projection import fit_projection
from bigspectral.neighbors.search import Method
from bigspectral.neighbors.table import Table, build_table, even_sample
from bigspectral.pipeline.checks import check_counts
from bigspectral.pipeline.job import Job
from bigspectral.pipeline.result import Affinity, Layout
from bigspectral.pipeline.runs import Run
from bigspectral.pipeline.session import Session
from bigspectral.pipeline.weighting import AS_GIVEN, choose_scales, neighbor_graph, weighting_of

# The search for a network's communities holds as much for this many nodes as another for a group.
_NODES_PER_GROUP = 75


def searched_table(session: Session, run: Run, rows: Rows, found: Survey) -> Table:
    engine, settings = session.engine, session.settings
    with engine.progress.stage("projection"):
        projection = fit_projection(found, settings.space, run.seed)
        if pairwise.needs_pairwise(rows, settings.space):
            session.revise(Job.of(rows, settings), 1)
            run.begin()
            return run.graph_steps(
                "table", lambda: pairwise.whole_table(rows, found, projection, settings.metric)
            )
        entries = None
        if settings.affinity == "epsilon" and settings.epsilon is not None:
            assert found.sample is not None
            reach = projection.from_metric(settings.epsilon)
            entries = rows.shape[0] * radius.share_within(projection(found.sample)[0], reach)
        job = Job.of(rows, settings, projection.width(rows.shape[1]), entries)
        session.revise(job)
        run.begin()
        if job.descends and not run.graph_steps.has("affinity"):
            engine.progress.say(
                "PyNNDescent compiles on its first use: a one-time cost of a minute or two."
            )
            if session.plan.ceiling is not None:
                # Before the blocks have taken the room, since they only make way as they are made.
                load_descent()
        n_blocks = session.plan.n_blocks
        k = min(settings.neighbor_count(*rows.shape), rows.shape[0]) * settings.uses_neighbors
        return run.graph_steps(
            "table",
            lambda: build_table(engine, rows, found, projection, n_blocks, k, run.seed),
        )


def graph_of_features(session: Session, run: Run, rows: Rows, table: Table) -> Affinity:
    affinity = run.graph_steps("affinity", partial(_search_and_join, session, run, rows, table))
    run.graph_steps.discard("search")
    return affinity


def _search_and_join(session: Session, run: Run, rows: Rows, table: Table) -> Affinity:
    engine, settings, projection = session.engine, session.settings, table.projection
    n_distinct = int(sum(engine.pick(table.blocks, "n_distinct")))
    check_counts(n_distinct, settings, "distinct rows")
    k = max(1, min(settings.neighbor_count(*rows.shape), n_distinct - 1))
    # Among a few rows, a tight group is as likely a cluster as a set of near-copies.
    groups_copies = settings.uses_neighbors and settings.weights == "auto" and n_distinct > 20 * k
    request = Request(settings.metric, k, settings.neighbor_search, run.seed, groups_copies)
    checkpoint = run.graph_steps.if_large(rows.shape[0]).within("search")
    lists: Blocks
    with engine.progress.stage("neighbors"):
        lists, method = neighbor_lists(engine, table, request, checkpoint)
    if settings.uses_neighbors:
        session.leave_rows()

    with engine.progress.stage("graph"):
        chosen = choose_scales(engine, lists, settings, projection)
        chosen |= {
            "n_neighbors": k,
            "neighbor_search": method.name,
            "projection": projection.n_axes,
        }
        copies = engine.map(_keep_originals, lists if settings.uses_neighbors else table.blocks)
        indexed, bounds = table.blocks, table.bounds
        if moved := settings.uses_neighbors and migrate(engine, lists, indexed, bounds):
            copies = engine.map(_keep_originals, copies, moved.numbers)
            lists, indexed, bounds = moved.lists, moved.lists, moved.bounds
        # Rows at distance 0 share a label even in graphs that keep them apart.
        layout = Layout.of_blocks(engine, rows.shape[0], indexed, lists, bounds)
        if settings.uses_neighbors:
            graph = neighbor_graph(engine, lists, bounds, settings, chosen, projection)
        else:
            graph = _pair_graph(session, rows, table, lists, chosen)
        notes = _recall_notes(method)
        found = describe_graph(engine, graph, layout, rows, chosen, notes, copies, method)
        return replace(found, is_renumbered=bool(moved))


def _pair_graph(
    session: Session, rows: Rows, table: Table, lists: Blocks, chosen: dict[str, Any]
) -> Graph:
    """The ε graph or the full one, if a sample shows that it fits."""
    engine, settings, is_full = session.engine, session.settings, session.settings.affinity == "rbf"
    reach = np.inf if is_full else table.projection.from_metric(chosen["epsilon"])
    share = radius.share_within(even_sample(engine, table, sample_size(rows)), reach)
    session.revise(Job.of_graph(rows.shape[0], rows.shape[0] * share, settings), len(table.blocks))
    pairs = radius.pairs_within(engine, Index.of(engine, table, table.blocks), reach)
    weighting = weighting_of(settings, chosen, table.projection)
    return build.pair_graph(engine, pairs, lists, table.bounds, weighting, is_full)


def graph_of_matrix(session: Session, run: Run, rows: Rows, found: Survey) -> Affinity:
    engine, settings = session.engine, session.settings
    assert found.row_entries is not None
    entries = (
        None
        if settings.uses_neighbors
        else max(1.0, found.row_entries.mean()) * (2 - found.is_symmetric)
    )
    if settings.uses_neighbors and found.largest and not 1e-25 < found.largest < 1e25:
        raise ValueError(
            f"The largest distance, {found.largest:g}, is beyond float32. Rescale them."
        )
    session.revise(job := Job.of(rows, settings, entries=entries))
    if not settings.uses_neighbors and precomputed.has_network_degrees(found):
        job = replace(job, groups=job.groups + job.n_rows // _NODES_PER_GROUP)
        session.revise(job, precomputed.count_blocks(found, session.plan.n_blocks))
    run.begin()
    n_blocks = session.plan.n_blocks

    def from_affinities() -> Affinity:
        notes = (
            []
            if found.is_symmetric
            else ["The affinity is not symmetric, so it was averaged with its transpose."]
        )
        for note in notes:
            warnings.warn(note, UserWarning, stacklevel=2)
        graph, order = precomputed.read_graph(engine, rows, found, n_blocks)
        return describe_graph(
            engine,
            graph,
            Layout.of(len(order), order),
            rows,
            {},
            notes,
            unit=precomputed.weight_unit(found),
        )

    def from_distances() -> Affinity:
        k = min(settings.neighbor_count(*rows.shape), rows.shape[0] - 1)
        lists, bounds, order = precomputed.read_lists(engine, rows, found, k, n_blocks)
        chosen = choose_scales(engine, lists, settings, AS_GIVEN) | {"n_neighbors": k}
        graph = neighbor_graph(engine, lists, bounds, settings, chosen, AS_GIVEN)
        return describe_graph(engine, graph, Layout.of(len(order), order), rows, chosen, [])

    with engine.progress.stage("graph"):
        return run.graph_steps(
            "affinity", from_distances if settings.uses_neighbors else from_affinities
        )


def _keep_originals(block: Originals, numbers: Values | None = None) -> Originals:
    return Originals(block.original, number=numbers and numbers.x)


def _recall_notes(method: Method) -> list[str]:
    recall = method.projected_recall or method.recall
    if recall >= RECALLS[-1] - 0.05:
        return []
    return [
        f"Neighbour recall is only {recall:.2f}: the rows fill too many dimensions "
        "for a quick search. neighbor_search='exact' finds them all, slowly."
    ]


def describe_graph(
    engine: Engine,
    graph: Graph,
    layout: Layout,
    rows: Rows,
    chosen: dict[str, Any],
    notes: list[str],
    copies: Blocks | None = None,
    method: Method | None = None,
    unit: float = 1.0,
) -> Affinity:
    facts = {
        "n_rows": int(rows.shape[0]),
        "n_features": int(rows.shape[1]),
        "source": rows.origin,
        "columns": rows.columns and list(rows.columns),
        "row_shape": rows.row_shape and [int(size) for size in rows.row_shape],
        "map_shape": rows.map_shape and [int(size) for size in rows.map_shape],
    }
    n_distinct = graph.n_rows - len(layout.copies)
    return Affinity(
        graph,
        unit,
        layout,
        find_components(engine, graph),
        copies,
        method,
        n_distinct,
        facts,
        chosen,
        [*rows.notes, *notes],
    )
