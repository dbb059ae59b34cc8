"""The low end of a small dense symmetric eigenproblem."""

import numpy as np
from scipy.linalg import LinAlgError, eigh


def lowest_pairs(
    a: np.ndarray, b: np.ndarray | None, start: int, stop: int
) -> tuple[np.ndarray, np.ndarray]:
    """Values and vectors `start` to `stop` of A·v = λ·B·v, in rising order. None stands for I."""
    try:
        return eigh(a, b, subset_by_index=(start, stop - 1), check_finite=False)
    except LinAlgError:
        # A subset is found by inverse iteration, which can stall among equal eigenvalues.
        values, vectors = eigh(a, b, driver="evd" if b is None else "gvd", check_finite=False)
        return values[start:stop], vectors[:, start:stop]
