"""The text of each fitted row, of which only a sample is ever read."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from bigspectral.inputs import Rows

# Of a long text only the start counts, which bounds the memory.
_CHARACTERS = 2000
_BATCH_ROWS = 1024


@dataclass(frozen=True)
class Texts:
    """A sequence in row order, or `Rows` that were opened with the texts as their ids."""

    source: Any
    n_rows: int

    def __post_init__(self) -> None:
        if isinstance(self.source, Rows):
            shape = self.source.shape[:1]
        elif isinstance(self.source, str | bytes) or not hasattr(self.source, "__len__"):
            raise ValueError(
                f"texts must be a list or a column; got a {type(self.source).__name__}."
            )
        else:
            shape = getattr(self.source, "shape", (len(self.source),))
        if shape != (self.n_rows,):
            raise ValueError(
                f"texts must be one for each of the {self.n_rows:,} rows; got shape {shape}."
            )

    def take(self, rows: np.ndarray) -> np.ndarray:
        """The texts of these rows, with "" for one that is missing."""
        import pandas as pd

        (rows, order), texts = np.unique(rows, return_inverse=True), []
        for part in np.split(rows, 1 + np.flatnonzero(np.diff(rows // _BATCH_ROWS))):
            start, stop = int(part[0]), int(part[-1]) + 1
            if isinstance(self.source, Rows):
                batch = self.source.ids(start, stop)
            else:
                batch = getattr(self.source, "iloc", self.source)[start:stop]
            found = np.asarray(batch, object)[part - start]
            texts += [str(text)[:_CHARACTERS] for text in np.where(pd.isna(found), "", found)]
        return np.array(texts, object)[order]
