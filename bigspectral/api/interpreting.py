"""The methods of `SpectralClustering` that make sense of its clusters."""

# Annotations stay quoted, or `inspect.signature` would fail on names that are imported late.
# ruff: noqa: UP037

from abc import ABC, abstractmethod
from typing import TYPE_CHECKING, Any

import numpy as np

from bigspectral.inputs.rows import Rows
from bigspectral.interpret import cubes, lineage
from bigspectral.interpret.membership import as_model
from bigspectral.interpret.summary import summarize
from bigspectral.pipeline.model import Model

if TYPE_CHECKING:
    import pandas as pd
    import xarray as xr


class Interpreting(ABC):
    @abstractmethod
    def _current(self) -> Model: ...

    @abstractmethod
    def _open_new(self, X: Any) -> Rows: ...

    def summary(self, data: Any = None, texts: Any = None) -> "pd.DataFrame":
        """A row for each cluster: its size, conductance, parent, typical rows and marking columns.

        `data` has the fitted rows in their order, with the fitted columns or any others. Without
        it, the columns are rebuilt from the result. `texts`, one for each row, add `keywords` and
        `examples`.
        """
        return summarize(self._current(), data, texts)

    def to_xarray(self) -> "xr.Dataset":
        """For a cube: `labels` and `confidence` on its coordinates, with its reference system."""
        result = self._current().result
        assert result.clustering is not None
        arrays = result.clustering.labels.copy(), result.clustering.confidence.copy()
        return cubes.as_dataset(*arrays, result.report.map_shape, result.grid)

    @property
    def outlier_scores_(self) -> np.ndarray:
        """From 0 to 1, how far each fitted row is from the others. Above 0.5 it is an outlier."""
        return self._current().outlier_scores

    def outlier_scores(self, X: Any) -> np.ndarray:
        """As `outlier_scores_`, for new rows."""
        return self._current().assess(self._open_new(X)).outlier_scores

    def labels_like(self, old: Any, old_labels: Any = None) -> np.ndarray:
        """`labels_`, renumbered so that a cluster that continues one of `old` has its number.

        `old` is a fitted model or a result store. New clusters get numbers that it did not use.
        If its own labels were renumbered this way, give those as `old_labels`.
        """
        model = self._current()
        return lineage.trace(as_model(old), model, old_labels).renumber(model)

    def changes_since(self, old: Any, old_labels: Any = None) -> "pd.DataFrame":
        """The clusters that continued, split, merged, appeared or vanished since `old`.

        The columns are `old`, `new` (as in `labels_like`), `change`, and the rows in common as
        `share_of_old` and `share_of_new`.
        """
        return lineage.trace(as_model(old), self._current(), old_labels).table()
