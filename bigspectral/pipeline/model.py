"""A fitted model without scikit-learn: a result, and everything that can be done with it."""

import os
import uuid
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from functools import cached_property
from numbers import Integral
from typing import Any

import numpy as np
from scipy.sparse import csr_array

from bigspectral.blocks import HERE, Held, map_blocks, process
from bigspectral.blocks.stored import Stored
from bigspectral.inputs import match_columns
from bigspectral.inputs.rows import Rows
from bigspectral.interpret.mapping import row_numbers, whole_map
from bigspectral.interpret.outliers import OutlierScorer
from bigspectral.outputs.overlap import refuse_overlap
from bigspectral.pipeline import fitting, prediction, views
from bigspectral.pipeline.checks import reconcile
from bigspectral.pipeline.job import Job
from bigspectral.pipeline.result import Result
from bigspectral.pipeline.session import Session, open_session
from bigspectral.pipeline.settings import Settings
from bigspectral.store.checkpoints import Checkpoints
from bigspectral.store.folder import Folder

# So few new rows are quicker without a plan, threads or a cluster. What they are set against is
# then kept for the next call: 16 bytes a row, and a stored table of up to this size.
_FEW_ROWS = 16
_ROWS_AT_HAND, _BYTES_AT_HAND = 2_000_000, 250e6


class Model:
    """The estimators wrap this, and the command line uses it directly to start faster."""

    def __init__(self, result: Result, settings: Settings) -> None:
        self.result, self.settings = result, settings

    def __getstate__(self) -> dict[str, Any]:
        """A pickle holds every block itself, since a store or a cluster may be gone by then."""
        return {"result": map_blocks(self.result, HERE.bring_home), "settings": self.settings}

    @classmethod
    def fit(cls, rows: Rows, settings: Settings) -> Model:
        rows, settings = reconcile(rows, settings)
        return cls(fitting.fit(rows, settings), settings)

    @classmethod
    def load(cls, path: str | os.PathLike) -> Model:
        from bigspectral.store.results import load_result

        result = load_result(Folder(path))
        # How the first run used its machine says nothing about this one.
        here: dict[str, Any] = {
            "memory_limit": None,
            "n_jobs": None,
            "verbose": False,
            "overwrite": False,
        }
        return cls(result, Settings(**result.report.parameters | here))

    @property
    def fitted_file(self) -> str | None:
        """The path or URL of the fitted input, which no output may replace."""
        return (self.result.report.source or {}).get("source")

    def warn_if_inaccurate(self) -> None:
        report = self.result.report
        if not report.converged:
            from sklearn.exceptions import ConvergenceWarning

            note = next(note for note in report.notes if "eigenvalues" in note)
            warnings.warn(note, ConvergenceWarning, stacklevel=4)

    def using(self, **changes: Any) -> Model:
        """The same result under other `memory_limit`, `n_jobs`, `verbose` or `nan_policy`."""
        # An unchanged model keeps what it has cached.
        if all(getattr(self.settings, name) == value for name, value in changes.items()):
            return self
        return Model(self.result, replace(self.settings, **changes))

    def recluster(self, n_clusters: int | str, store: Any = None, overwrite: bool = False) -> Model:
        settings = replace(self.settings, n_clusters=n_clusters, store=store, overwrite=overwrite)
        if store is not None:
            self._check_destination(store, overwrite)
        model = Model(fitting.recluster(self.result, settings), settings)
        if store is not None:
            model.save(store, overwrite)
        return model

    def split(self, cluster: int, n_clusters: int | str) -> Model:
        count = self.result.report.n_clusters
        if not isinstance(cluster, Integral) or not 0 <= cluster < count:
            raise ValueError(f"cluster must be a number from 0 to {count - 1}; got {cluster!r}.")
        settings = replace(self.settings, store=None, overwrite=False).after_split(n_clusters)
        result = fitting.recluster(self.result, settings, int(cluster))
        return Model(result, settings.after_split(result.report.n_clusters))

    def save(self, path: str | os.PathLike, overwrite: bool = False) -> None:
        from bigspectral.store.results import finished_attributes, load_result, publish

        folder = Folder(path)
        stored = (finished_attributes(folder) or {}).get("report")
        if stored == self.result.report.to_dict() and not overwrite:
            return
        self._check_destination(path, overwrite)
        with self._session() as session, folder.claim(), session.engine.progress.stage("writing"):
            self._check_destination(path, overwrite)
            steps = Checkpoints(session.engine, folder, uuid.uuid4().hex[:16])
            publish(self.result, steps, steps, steps.key, [])
        # Blocks that were read from this same store have just been replaced.
        parts = self.result.table, self.result.affinity.graph, self.result.ids
        firsts = [part.blocks[0] for part in parts if part is not None]
        if any(isinstance(block, Stored) and not block.exists() for block in firsts):
            self.result = load_result(folder)

    def _check_destination(self, path: str | os.PathLike, overwrite: bool) -> None:
        from bigspectral.store.results import finished_attributes, refuse_to_replace

        refuse_overlap(path, [self.fitted_file])
        folder = Folder(path)
        folder.check_is_ours()
        if finished_attributes(folder) and not overwrite:
            raise refuse_to_replace(folder)

    def predict(self, rows: Rows) -> tuple[np.ndarray, np.ndarray]:
        """Labels and confidences of new rows."""
        found = self.assess(rows, self.settings.outliers == "drop")
        found.warn_if_far()
        return found.labels, found.confidence

    def assess(self, rows: Rows, with_scores: bool = True) -> prediction.Assessment:
        if self.result.clustering is None:
            raise ValueError("This result is an embedding; it has no clusters to predict.")
        rows, scorer = self._matched(rows), self._scorer if with_scores else None
        if rows.shape[0] <= _FEW_ROWS and self._at_hand:
            return prediction.predict(self._at_hand, self.settings, rows, scorer)
        with self._session(rows) as session, session.engine.progress.stage("predict"):
            fitted = prediction.Fitted.on(session.engine, session.plan.threads, self.result)
            return prediction.predict(fitted, self.settings, rows, scorer)

    @cached_property
    def _at_hand(self) -> prediction.Fitted | None:
        """The result ready for a few rows at a time, if that takes little memory."""
        table, report = self.result.table, self.result.report
        if table is None or report.n_rows > _ROWS_AT_HAND:
            return None
        size = 4 * report.n_rows * table.projection.width(report.n_features)
        if not all(isinstance(block, Held) for block in table.blocks):
            is_stored = all(isinstance(block, Stored) for block in table.blocks)
            if not is_stored or self.settings.memory_limit or size > _BYTES_AT_HAND:
                return None
        return prediction.Fitted.on(HERE, 1, self.result)

    @cached_property
    def outlier_scores(self) -> np.ndarray:
        return self._scorer.in_input_order(self.result.affinity)

    @cached_property
    def _scorer(self) -> OutlierScorer:
        assert self.result.clustering is not None
        with self._session() as session:
            return OutlierScorer.of(session.engine, self.result.affinity, self.result.clustering)

    def transform(self, rows: Rows) -> Any:
        rows = self._matched(rows)
        with self._session(rows) as session, session.engine.progress.stage("transform"):
            return views.as_array(
                session.engine, prediction.transform(session, self.result, rows), session.plan.limit
            )

    @cached_property
    def embedding(self) -> Any:
        with self._session() as session:
            return views.as_array(
                session.engine,
                views.embedding_chunks(session.engine, self.result).blocks,
                session.plan.limit,
            )

    @cached_property
    def affinity_matrix(self) -> csr_array:
        with self._session() as session:
            return views.affinity_matrix(session.engine, self.result.affinity, session.plan.limit)

    def map(self, rows: Any = None) -> np.ndarray:
        if rows is None:
            return self._whole_map.copy()
        rows = row_numbers(rows, self.result.report.n_rows)
        return self._whole_map[rows]

    @cached_property
    def _whole_map(self) -> np.ndarray:
        result = self.result
        with self._session(lays_out=True) as session, session.engine.progress.stage("map"):
            return whole_map(session.engine, result.affinity, result.report.chosen["seed"])

    def sample(self, indices: np.ndarray) -> views.Sample:
        with self._session() as session:
            return views.sample_rows(session.engine, self.result, indices)

    def _matched(self, rows: Rows) -> Rows:
        report = self.result.report
        rows = match_columns(rows, report.columns)
        if rows.shape[1] != report.n_features:
            raise ValueError(
                f"X has {rows.shape[1]} features, but the model is expecting "
                f"{report.n_features} features as input."
            )
        return rows

    @contextmanager
    def _session(self, rows: Rows | None = None, lays_out: bool = False) -> Iterator[Session]:
        # What an earlier call has freed must not count against this one.
        process.release_freed()
        result = self.result
        width = (
            result.table.projection.width(result.report.n_features)
            if result.table and not result.table.is_pairwise
            else 0
        )
        job = Job.of_result(
            result.affinity.graph,
            width,
            len(result.spectrum.values),
            result.report.chosen.get("n_neighbors", 1),
            rows,
        )
        with open_session(
            replace(job, lays_out=lays_out),
            self.settings,
            n_blocks=len(result.affinity.graph.blocks),
        ) as session:
            yield session
