"""The first half of the pipeline: from rows, or from a given matrix, to the graph."""

import operator
import warnings
from dataclasses import replace
from typing import Any

import numpy as np

from bigspectral.blocks import Block, Blocks, Engine
from bigspectral.graph import build, precomputed
from bigspectral.graph.blocked import Graph
from bigspectral.graph.components import find_components
from bigspectral.graph.migration import migrate
from bigspectral.inputs.rows import Rows
from bigspectral.inputs.survey import Survey, sample_size
from bigspectral.neighbors import pairwise, radius
from bigspectral.neighbors.finding import neighbor_lists
from bigspectral.neighbors.index import Index
from bigspectral.neighbors.projection import Projection, fit_projection
from bigspectral.neighbors.search import RECALLS, Method
from bigspectral.neighbors.table import Table, build_table, even_sample
from bigspectral.pipeline.checks import check_counts
from bigspectral.pipeline.job import Job
from bigspectral.pipeline.result import Affinity, Layout
from bigspectral.pipeline.session import Session
from bigspectral.pipeline.settings import Settings
from bigspectral.store.runs import Run

# With no ε given, this share of the rows reach all their neighbours.
_EPSILON_QUANTILE = 0.95
# The search for a network's communities holds as much for this many nodes as another for a group.
_NODES_PER_GROUP = 75


def searched_table(session: Session, run: Run, rows: Rows, found: Survey) -> Table:
    engine, settings = session.engine, session.settings
    with engine.progress.stage("projection"):
        projection = fit_projection(found, settings, run.seed)
        if pairwise.needs_pairwise(rows, settings):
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
        n_blocks = session.plan.n_blocks
        k = min(settings.neighbor_count(*rows.shape), rows.shape[0]) * settings.uses_neighbors
        return run.graph_steps(
            "table",
            lambda: build_table(engine, rows, found, projection, n_blocks, k, run.seed),
        )


def graph_of_features(session: Session, run: Run, rows: Rows, table: Table) -> Affinity:
    def compute() -> Affinity:
        engine, settings, projection = session.engine, session.settings, table.projection
        n_distinct = int(sum(engine.pick(table.blocks, "n_distinct")))
        check_counts(n_distinct, settings, "distinct rows")
        k = max(1, min(settings.neighbor_count(*rows.shape), n_distinct - 1))
        # Among a few rows, a tight group is as likely a cluster as a set of near-copies.
        group_copies = (
            settings.uses_neighbors and settings.weights == "auto" and n_distinct > 20 * k
        )
        checkpoint = run.graph_steps.if_large(rows.shape[0]).within("search")
        with engine.progress.stage("neighbors"):
            lists, method = neighbor_lists(
                engine, table, settings, k, group_copies, run.seed, checkpoint
            )
        with engine.progress.stage("graph"):
            chosen = choose_scales(engine, lists, settings, projection)
            chosen |= {
                "n_neighbors": k,
                "neighbor_search": method.name,
                "projection": projection.n_axes,
            }
            gamma, space = gaussian_scale(chosen, projection)
            copies = engine.map(_keep_originals, lists if settings.uses_neighbors else table.blocks)
            indexed, bounds = table.blocks, table.bounds
            if moved := settings.uses_neighbors and migrate(engine, lists, indexed, bounds):
                copies = engine.map(operator.or_, copies, moved.numbers)
                lists, indexed, bounds = moved.lists, moved.lists, moved.bounds
            # Rows at distance 0 share a label even in graphs that keep them apart.
            layout = Layout.of_blocks(engine, rows.shape[0], indexed, lists, bounds)
            if settings.uses_neighbors:
                graph = build.neighbor_graph(
                    engine, lists, bounds, settings, gamma, space.to_metric
                )
            else:
                reach = (
                    np.inf
                    if settings.affinity == "rbf"
                    else projection.from_metric(chosen["epsilon"])
                )
                share = radius.share_within(even_sample(engine, table, sample_size(rows)), reach)
                job = Job.of_graph(rows.shape[0], rows.shape[0] * share, settings)
                session.revise(job, len(table.blocks))
                pairs = radius.pairs_within(engine, Index.of(engine, table, table.blocks), reach)
                graph = build.pair_graph(
                    engine, pairs, lists, table.bounds, settings, gamma, space.to_metric
                )
            notes = _recall_notes(method)
            found = describe_graph(engine, graph, layout, rows, chosen, notes, copies, method)
            return replace(found, is_renumbered=bool(moved))

    affinity = run.graph_steps("affinity", compute)
    run.graph_steps.discard("search")
    return affinity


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
        graph = build.neighbor_graph(
            engine, lists, bounds, settings, chosen["gamma"], AS_GIVEN.to_metric
        )
        return describe_graph(engine, graph, Layout.of(len(order), order), rows, chosen, [])

    with engine.progress.stage("graph"):
        return run.graph_steps(
            "affinity", from_distances if settings.uses_neighbors else from_affinities
        )


#: The projection that changes nothing.
AS_GIVEN = Projection(None, None, 1.0, False)


def choose_scales(
    engine: Engine, lists: Blocks, settings: Settings, projection: Projection
) -> dict[str, Any]:
    """The intrinsic dimension; γ and ε, as given or from the distances to last neighbours."""
    gamma = epsilon = None
    extreme = {}
    if settings.affinity == "rbf" or settings.weights == "gaussian":
        gamma = settings.gamma and float(settings.gamma)
        if gamma is None:
            sigma = float(build.sample_radii(engine, lists, projection.to_metric).mean())
            if not 1e-100 < sigma < 1e100:  # γ = 1/2σ² may be beyond floating point.
                extreme = {"sigma": sigma}
            else:
                gamma = 1 / (2 * sigma**2)
    if settings.affinity == "epsilon":
        epsilon = settings.epsilon
        if epsilon is None:
            epsilon = np.quantile(
                build.sample_radii(engine, lists, projection.to_metric), _EPSILON_QUANTILE
            )
        epsilon = float(epsilon)
    dimension = build.intrinsic_dimension(engine, lists)
    return {"gamma": gamma, "epsilon": epsilon, "dimension": dimension, **extreme}


def gaussian_scale(
    chosen: dict[str, Any], projection: Projection
) -> tuple[float | None, Projection]:
    """γ, and the projection in whose distances it is measured."""
    if "sigma" in chosen:
        return 0.5, replace(projection, unit=projection.unit / chosen["sigma"])
    return chosen.get("gamma"), projection


def _keep_originals(block: Block) -> Block:
    return {"original": block["original"]}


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
