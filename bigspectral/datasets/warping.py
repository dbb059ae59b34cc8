"""Affine warps of small images."""

import numba
import numpy as np


@numba.njit(nogil=True, cache=True, fastmath=True)
def warp(padded: np.ndarray, sources: np.ndarray, maps: np.ndarray) -> np.ndarray:
    """Bilinear samples of images that have a border of one black pixel.

    The pixel at (y, x) from the centre of result i comes from `maps[i] @ (y, x, 1)` from the
    centre of image `sources[i]`.
    """
    height, width = padded.shape[1] - 2, padded.shape[2] - 2
    out = np.zeros((len(sources), height, width), np.uint8)
    middle_y, middle_x = (height - 1) / 2, (width - 1) / 2
    for i in range(len(sources)):
        image = padded[sources[i]]
        (yy, yx, y0), (xy, xx, x0) = maps[i, 0], maps[i, 1]
        for row in range(height):
            y_start = yy * (row - middle_y) - yx * middle_x + y0 + middle_y + 1
            x_start = xy * (row - middle_y) - xx * middle_x + x0 + middle_x + 1
            for column in range(width):
                y, x = y_start + yx * column, x_start + xx * column
                if 0 <= y < height + 1 and 0 <= x < width + 1:
                    top, left = int(y), int(x)
                    down, right = y - top, x - left
                    upper = image[top, left] * (1 - right) + image[top, left + 1] * right
                    lower = image[top + 1, left] * (1 - right) + image[top + 1, left + 1] * right
                    out[i, row, column] = int(upper + (lower - upper) * down + 0.5)
    return out
