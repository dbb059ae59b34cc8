"""The labels stage of a fit: from the graph to a `Clustering` in the input's order."""

from collections.abc import Callable
from dataclasses import replace
from functools import cache, partial, reduce

import numpy as np

from bigspectral.blocks import Blocks, Values
from bigspectral.blocks.per_row import PerRow, RowValues, in_blocks, loaded, look_up
from bigspectral.graph.background import without_background
from bigspectral.graph.blocked import Graph
from bigspectral.graph.coarsening import coarsen
from bigspectral.graph.components import find_components
from bigspectral.graph.contraction import Contraction, subgraph
from bigspectral.graph.graph_blocks import GraphBlock
from bigspectral.labels import assignment
from bigspectral.labels.bounded.halving import tree_around, within_bound
from bigspectral.labels.context import CutContext
from bigspectral.labels.hierarchy import count_leaves
from bigspectral.labels.rounding import round_vectors
from bigspectral.neighbors.table import Table
from bigspectral.numerics.seeds import generator
from bigspectral.pipeline.checks import check_counts
from bigspectral.pipeline.job import Job
from bigspectral.pipeline.result import Affinity, Clustering
from bigspectral.pipeline.session import Session
from bigspectral.pipeline.settings import MAX_CLUSTERS
from bigspectral.pipeline.views import mean_rows
from bigspectral.spectrum.solver import COARSEST_ROWS

# A component of so few rows may be no cluster, unless the rows have fewer neighbours still.
_STRAY_ROWS = 10


class Clusterer:
    """`graph` is the affinity's, perhaps regularised, and `levels` gives its coarsening."""

    def __init__(
        self,
        session: Session,
        table: Table | None,
        affinity: Affinity,
        graph: Graph,
        levels: Callable[[], list[Contraction]],
        seed: int,
    ) -> None:
        self.session, self.affinity = session, affinity
        if "dimension" not in affinity.chosen:
            plain = without_background(session.engine, affinity.graph)
            if plain is not affinity.graph:
                graph, levels = plain, cache(partial(coarsen, session.engine, plain, COARSEST_ROWS))
        self.context = CutContext(
            session.engine,
            affinity.graph,
            graph,
            levels,
            affinity.components,
            min(_STRAY_ROWS, session.settings.neighbor_count(graph.n_rows)),
            affinity.chosen.get("dimension"),
            partial(mean_rows, session.engine, table, affinity) if table else None,
            self._reserve,
            seed,
        )

    def _reserve(self, n_groups: int) -> None:
        graph = self.affinity.graph
        job = Job.of_graph(graph.n_rows, graph.row_entries, self.session.settings)
        self.session.revise(replace(job, groups=n_groups), len(graph.blocks))

    def cut(self) -> Clustering:
        settings, n_distinct = self.session.settings, self.affinity.n_distinct
        most = min(settings.max_clusters or MAX_CLUSTERS, n_distinct)
        # Only a bound on the sizes makes more clusters than there are distinct rows.
        count = None if settings.n_clusters == "auto" else min(int(settings.n_clusters), n_distinct)
        # So few distinct rows all list one another, and only their copies show what they are.
        few = min(2 * _STRAY_ROWS, self.affinity.graph.n_rows / _STRAY_ROWS)
        if count is None and 1 < n_distinct <= few:
            found = assignment.cut_apart(self.context, n_distinct, most)
        else:
            found = assignment.cut(self.context, count, most)
        clustering = self._in_input_order(found)
        return self._bounded(clustering) if settings.assign_labels == "cut" else clustering

    def _bounded(self, free: Clustering) -> Clustering:
        """These clusters, or others if `max_cluster_size` asks for them."""
        context, settings = self.context, self.session.settings
        if (bound := settings.max_cluster_size) is None:
            return free
        count = None if settings.n_clusters == "auto" else int(settings.n_clusters)
        most = settings.max_clusters or MAX_CLUSTERS
        if count is None and sum(-(-size // bound) for size in free.sizes) > most:
            count = most
        before, rng = free.labels[self.affinity.layout.order], generator(context.seed, "bound")
        labels = within_bound(context.engine, context.graph, before, count, bound, rng)
        if np.array_equal(labels, before):
            return free
        found = loaded(context.engine, self._describe_bounded(labels))
        # Nothing ties a stray to these clusters either.
        found.confidence[free.confidence[self.affinity.layout.order] == 0] = 0
        note = f"The clusters were redrawn to keep within max_cluster_size={bound}."
        chosen = [{"n_clusters": found.n_clusters, "evidence": 1.0}] if free.candidates else []
        found = replace(found, notes=[note], candidates=chosen)
        return self._in_input_order(found, joins_copies=False)

    def _describe_bounded(self, labels: np.ndarray) -> assignment.Labelling:
        context, rng = self.context, generator(self.context.seed, "bounded tree")
        tree = tree_around(context.engine, context.graph, np.maximum(labels, 0), rng)
        return assignment.assessed(context, tree, tree.levels[0], np.zeros(tree.finest, bool))

    def round(self, vectors: Blocks[Values], count: int, counted: Clustering | None) -> Clustering:
        """Round the eigenvectors. `counted` is the cut that chose the count, if one did."""
        context, method = self.context, str(self.session.settings.assign_labels)
        engine, graph = context.engine, self.affinity.graph
        masses = [block.only("mass") for block in graph.blocks]
        labels, inertia = round_vectors(engine, vectors, method, count, context.seed)
        sizes, distinct_sizes = np.sum(
            engine.collect(_count_rows, labels, masses, count=count), axis=0
        )
        if not distinct_sizes[sizes > 0].all():
            # A cluster of copies alone would vanish as they join their originals. So the distinct
            # rows are rounded by themselves, by k-means, which leaves no cluster empty.
            distinct = engine.map(_without_copies, vectors, masses)
            labels, cost = round_vectors(engine, distinct, "kmeans", count, context.seed)
            labels = engine.map(_with_copies, labels, masses)
            _, distinct_sizes = np.sum(
                engine.collect(_count_rows, labels, masses, count=count), axis=0
            )
            inertia = None if inertia is None else cost
        labels = self.affinity.layout.as_originals(engine, labels, graph.bounds)
        is_used = distinct_sizes > 0
        labels = engine.map(look_up, labels, table=np.cumsum(is_used, dtype=np.int32) - np.int32(1))
        found = self._in_input_order(assignment.describe(context, labels, int(is_used.sum())))
        if counted is not None:
            found = replace(found, candidates=counted.candidates, notes=counted.notes)
        return self._bounded(replace(found, inertia=inertia))

    def split(self, old: Clustering, cluster: int, n_parts: int | None) -> Clustering:
        """The old clusters, with one of them cut on the graph of its own rows."""
        context, layout, settings = self.context, self.affinity.layout, self.session.settings
        labels = old.labels[layout.order]
        is_member = labels == cluster
        graph = subgraph(context.engine, self.affinity.graph, is_member)
        if not (is_free := settings.max_cluster_size is None):
            # The bound may have parted copies from their originals.
            graph = graph.with_blocks(context.engine.map(_as_distinct, graph.blocks))
        if context.dimension is None:
            graph = without_background(context.engine, graph)
        components = find_components(context.engine, graph)
        n_distinct = round(components.masses.sum())
        asked = replace(settings, n_clusters=n_parts or "auto")
        check_counts(n_distinct, asked, f"distinct rows in cluster {cluster}")

        def locate(groups: Blocks[Values], count: int) -> np.ndarray:
            assert context.locate is not None
            everywhere = np.full(len(labels), -1, np.int32)
            everywhere[is_member] = context.engine.gather(groups)
            return context.locate(context.graph.split(everywhere), count)

        levels = partial(coarsen, context.engine, graph, COARSEST_ROWS)
        inside = replace(
            context,
            given=graph,
            graph=graph,
            levels=levels,
            components=components,
            locate=context.locate and locate,
        )
        parts = assignment.cut(inside, n_parts, n_distinct)
        found = parts.hierarchy.labels(parts.n_clusters)
        labels[is_member] = np.where(found > 0, found + (len(old.sizes) - 1), cluster)
        if is_free:
            whole = assignment.describe(context, context.graph.split(labels), int(labels.max()) + 1)
        else:
            whole = self._describe_bounded(labels)
        whole = loaded(context.engine, whole)
        whole.hierarchy.leaves[labels < 0] = -1
        whole.confidence[old.confidence[layout.order] == 0] = 0
        whole.confidence[is_member] *= parts.confidence > 0
        notes = [f"Within cluster {cluster}: {note[0].lower()}{note[1:]}" for note in parts.notes]
        divided = self._in_input_order(replace(whole, notes=notes), is_free)
        # Dropped rows stay dropped, so the scores that dropped them stay too.
        return loaded(context.engine, replace(divided, outlier_scores=old.outlier_scores))

    def _in_input_order(self, found: assignment.Labelling, joins_copies: bool = True) -> Clustering:
        """Give copies their original's place in the tree, and number the clusters by size."""
        engine, layout, bounds = (
            self.session.engine,
            self.affinity.layout,
            self.affinity.graph.bounds,
        )

        def send(values: RowValues, omitted: int) -> PerRow:
            blocks = in_blocks(values, bounds)
            blocks = layout.as_originals(engine, blocks, bounds) if joins_copies else blocks
            return layout.send_to_input(engine, blocks, bounds, omitted, 4)

        leaves, confidence = send(found.hierarchy.leaves, -1), send(found.confidence, 0)
        hierarchy = replace(found.hierarchy, leaves=leaves)
        sizes = reduce(np.add, engine.stream(_count_leaves, leaves.blocks, finest=hierarchy.finest))
        clusters = hierarchy.leaf_labels(found.n_clusters, sizes)
        labels = engine.map(look_up, leaves.blocks, table=np.append(clusters, np.int32(-1)))
        conductances = np.empty(found.n_clusters)
        conductances[clusters] = found.conductances
        return Clustering(
            replace(leaves, blocks=labels),
            confidence,
            np.trim_zeros(np.bincount(clusters, sizes), "b").astype(int).tolist(),
            conductances.tolist(),
            None,
            found.candidates,
            found.notes,
            hierarchy,
            modularity=found.modularity,
        )


def _as_distinct(block: GraphBlock) -> GraphBlock:
    return replace(block, mass=np.ones_like(block.mass))


def _count_rows(labels: Values, block: GraphBlock, count: int) -> np.ndarray:
    """Per cluster its rows, above its distinct rows."""
    return np.array([np.bincount(labels.x, weights, count) for weights in (None, block.mass)])


def _without_copies(vectors: Values, block: GraphBlock) -> Values:
    return Values(vectors.x[block.mass > 0])


def _with_copies(distinct: Values, block: GraphBlock) -> Values:
    """Copies have label 0 until they are given their originals'."""
    labels = np.zeros(len(block.mass), np.int32)
    labels[block.mass > 0] = distinct.x
    return Values(labels)


def _count_leaves(leaves: Values, finest: int) -> np.ndarray:
    return count_leaves(leaves.x, finest)
