"""The pipeline: rows → neighbours → graph → labels and spectrum."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from functools import cache, partial

from bigspectral.blocks import map_blocks
from bigspectral.graph.coarsening import coarsen
from bigspectral.inputs.rows import Rows
from bigspectral.inputs.survey import Survey, survey
from bigspectral.interpret import cubes
from bigspectral.interpret.outliers import drop_outliers, keep_rows
from bigspectral.neighbors.projection import fit_projection
from bigspectral.neighbors.table import Table
from bigspectral.outputs.overlap import refuse_overlap
from bigspectral.pipeline.affinity import graph_of_features, graph_of_matrix, searched_table
from bigspectral.pipeline.checks import check_counts, check_input, check_room, demands_of, reconcile
from bigspectral.pipeline.clustering import Clusterer
from bigspectral.pipeline.ids import Ids
from bigspectral.pipeline.job import Job
from bigspectral.pipeline.plan import Plan
from bigspectral.pipeline.reporting import make_report
from bigspectral.pipeline.result import Affinity, Result
from bigspectral.pipeline.runs import Run, open_run
from bigspectral.pipeline.session import Session, open_session
from bigspectral.pipeline.settings import Settings
from bigspectral.spectrum.eigenpairs import (
    NETWORK_REGULARIZATION,
    Spectrum,
    no_spectrum,
    regularize,
    smallest_spectrum,
)
from bigspectral.spectrum.solver import COARSEST_ROWS
from bigspectral.store.checkpoints import Checkpoints
from bigspectral.store.folder import Folder


def fit(rows: Rows, settings: Settings) -> Result:
    """Cluster the rows, resuming from `settings.store` and publishing there if it is given."""
    with start(rows, settings) as (session, run, found):
        if run.finished is not None:
            return run.finished
        with run.handing_over(rows) as readable:
            table, affinity = make_graph(session, run, readable, found)
        result = cluster_graph(session, run.result_steps, table, affinity, run.seed)
        return run.finish(replace(result, grid=cubes.grid_of(rows)))


@contextmanager
def start(rows: Rows, settings: Settings) -> Iterator[tuple[Session, Run, Survey]]:
    """Check, plan and read the input once. Nothing is written until all of that has passed."""
    with _planned(rows, settings) as (session, folder):
        with session.engine.progress.stage("reading"):
            found = survey(session.reader(rows), rows, demands_of(settings))
            ids = Ids.of(rows, session.machine.scratch)
        check_counts(int(found.kept.sum()), settings, "rows")
        check_room(int(found.kept.sum()), settings)
        fingerprint = found.fingerprint + cubes.digest(cubes.grid_of(rows))
        with open_run(session, folder, fingerprint, ids) as run:
            yield session, run, found


def preview_plan(rows: Rows, settings: Settings) -> Plan:
    """The plan of a fit, with the searched width estimated from a few chunks."""
    rows, settings = reconcile(rows, settings)
    with _planned(rows, settings) as (session, _):
        if not settings.is_precomputed:
            found = survey(session.reader(rows), rows, demands_of(settings), glance=True)
            projection = fit_projection(found, settings.space, 0)
            session.revise(Job.of(rows, settings, projection.width(rows.shape[1])))
        return session.plan


@contextmanager
def _planned(rows: Rows, settings: Settings) -> Iterator[tuple[Session, Folder | None]]:
    check_input(rows, settings)
    folder = None if settings.store is None else Folder(settings.store)
    if folder is not None:
        refuse_overlap(settings.store, [(rows.origin or {}).get("source")])
        folder.check_is_ours()
    with open_session(
        Job.of(rows, settings), settings, folder.nearest_local_folder() if folder else None
    ) as session:
        yield session, folder


def make_graph(
    session: Session, run: Run, rows: Rows, found: Survey
) -> tuple[Table | None, Affinity]:
    """The first two stages."""
    if session.settings.is_precomputed:
        return None, graph_of_matrix(session, run, rows, found)
    table = searched_table(session, run, rows, found)
    return table, graph_of_features(session, run, rows, table)


def recluster(result: Result, settings: Settings, cluster: int | None = None) -> Result:
    """Cluster a result's graph again under other settings, reusing its eigenpairs if they serve.

    With `cluster`, only that one is divided, into `settings.n_clusters` parts.
    """
    graph = result.affinity.graph
    job = Job.of_graph(graph.n_rows, graph.row_entries, settings)
    with open_session(job, settings, n_blocks=len(graph.blocks)) as session:
        affinity = map_blocks(result.affinity, session.engine.adopt)
        steps, seed = Checkpoints(session.engine, None, ""), result.report.chosen["seed"]
        found = cluster_graph(session, steps, result.table, affinity, seed, result, cluster)
    return replace(found, ids=result.ids, lacks_ids=result.lacks_ids, grid=result.grid)


def cluster_graph(
    session: Session,
    steps: Checkpoints,
    table: Table | None,
    affinity: Affinity,
    seed: int,
    earlier: Result | None = None,
    cluster: int | None = None,
) -> Result:
    """The last two stages. The cut comes first, as the count that it finds sizes the spectrum."""
    engine, settings = session.engine, session.settings
    check_counts(affinity.n_distinct, settings, "distinct rows")
    if cluster is None:
        check_counts(affinity.graph.n_rows, settings, "rows")
        check_room(affinity.graph.n_rows, settings)
    tau = settings.regularization
    if tau == "auto":
        is_network = settings.affinity == "precomputed" and settings.assign_labels == "cut"
        tau = NETWORK_REGULARIZATION * is_network
    graph = regularize(engine, affinity.graph, affinity.components, tau)
    levels = cache(partial(coarsen, engine, graph, COARSEST_ROWS))
    clusterer = Clusterer(session, table, affinity, graph, levels, seed)
    n_clusters = None if settings.n_clusters == "auto" else int(settings.n_clusters)

    def solve(count: int) -> Spectrum:
        if not count:
            return no_spectrum(engine, graph)
        is_same = earlier is not None and tau == earlier.report.chosen["regularization"]
        if earlier and is_same and count <= len(earlier.spectrum.values):
            return earlier.spectrum.first(engine, count)
        job = Job.of_graph(graph.n_rows, graph.row_entries, replace(settings, n_components=count))
        session.revise(job, len(graph.blocks))
        null = affinity.components if graph is affinity.graph else None
        how = count, settings.tolerance, seed, steps.if_large(graph.n_rows).series()
        return smallest_spectrum(engine, graph, levels(), null, *how)

    method, clustering = settings.assign_labels, None
    if cluster is not None:
        assert earlier is not None and earlier.clustering is not None
        with engine.progress.stage("labels"):
            clustering = clusterer.split(earlier.clustering, cluster, n_clusters)
        session.settings = settings = settings.after_split(len(clustering.sizes))
    elif method == "cut" or (method and n_clusters is None):
        with engine.progress.stage("labels"):
            clustering = steps("cut", clusterer.cut)
    count = len(clustering.sizes) if clustering else n_clusters or 1
    with engine.progress.stage("spectrum"):
        wanted = settings.component_count(count, graph.n_rows)
        spectrum = steps("spectrum", partial(solve, wanted))
        steps.discard("restart")
    if method and method != "cut" and cluster is None:
        with engine.progress.stage("labels"):
            rounding = partial(clusterer.round, spectrum.vectors, count, clustering)
            clustering = steps("rounding", rounding)
    levels.cache_clear()
    if clustering and settings.outliers == "drop":
        if cluster is None:
            clustering = drop_outliers(engine, affinity, clustering)
        else:
            clustering = keep_rows(clustering, clustering.labels >= 0)
    chosen = {"regularization": float(tau), "seed": seed}
    report = make_report(session, affinity, spectrum, clustering, chosen)
    return Result(table, affinity, spectrum, clustering, report)
