"""Orders the regions of a table so that each half, quarter and so on has short borders."""

import numpy as np

from bigspectral.neighbors import scan
from bigspectral.numerics.dense_eigen import lowest_pairs

# More regions than this are ordered in runs, since the work grows as the cube of their number.
_RUN = 1024
# Cuts are tried along this many of the lowest modes, and each is mended this many times.
_MODES = 4
_MENDS = 10
# The pull of a region's own side as a cut is mended, without which two regions would swap forever.
_INERTIA = 0.2


def order_regions(sample: np.ndarray, centers: np.ndarray) -> np.ndarray:
    """The centres, which must be roughly in order already, by recursive spectral bisection."""
    n_runs = 1 << ((len(centers) - 1) // _RUN).bit_length()
    homes, ordered = scan.nearest(sample, centers), []
    for run in np.array_split(np.arange(len(centers)), n_runs):
        # A row lies by the border between its nearest centres.
        rows = sample[(homes >= run[0]) & (homes <= run[-1])]
        own, *next_nearest = np.argsort(scan.distances(rows, centers[run]), axis=1)[:, :3].T
        borders = np.zeros((len(run), len(run)))
        for rank, others in enumerate(next_nearest, 1):
            np.add.at(borders, (own, others), 1 / rank)
        # A faint border between all regions makes one graph of clusters that are apart.
        borders = borders + borders.T + 1e-4 * (borders.mean() or 1)
        ordered += _bisect(run, borders, np.bincount(own, minlength=len(run)) + 0.01)
    return centers[ordered]


def _bisect(regions: np.ndarray, borders: np.ndarray, sizes: np.ndarray) -> list[int]:
    if len(regions) < 3:
        return regions.tolist()
    degrees, cuts = borders.sum(axis=1), []
    stop = min(_MODES + 1, len(regions))
    for mode in lowest_pairs(np.diag(degrees) - borders, np.diag(sizes), 1, stop)[1].T:
        for _ in range(_MENDS):
            order, sides = np.argsort(mode, kind="stable"), np.ones(len(regions))
            half = 1 + np.abs(np.cumsum(sizes[order])[:-1] - sizes.sum() / 2).argmin()
            sides[order[:half]] = -1
            pulls = borders @ sides
            cuts.append((-sides @ pulls, np.split(order, [half])))
            mode = pulls / degrees + _INERTIA * sides
    halves = min(cuts, key=lambda cut: cut[0])[1]
    return [r for x in halves for r in _bisect(regions[x], borders[np.ix_(x, x)], sizes[x])]
