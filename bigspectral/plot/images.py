"""Views for image data: montages of rows that are images, and the map of a clustered cube."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from bigspectral.inputs import Rows
from bigspectral.interpret.membership import as_model, choose_rows, labels_of, members, spread_over
from bigspectral.interpret.sources import fitted_rows, read_features
from bigspectral.pipeline.model import Model
from bigspectral.pipeline.result import Grid
from bigspectral.plot import style

#: Larger images are thinned to at most this many pixels a side.
THUMBNAIL = 64
_MAP_PIXELS = 600
# These bound the time to draw, and the memory for the images that are read at once.
_MAX_MONTAGES = 200
_READ_VALUES = 10_000_000


def montage(
    model: Any,
    ax: Axes | None = None,
    *,
    data: Any = None,
    cluster: int | None = None,
    count: int = 100,
    image_shape: Sequence[int] | None = None,
) -> Axes:
    """Up to `count` of the fitted images, from all clusters or from one, in input order.

    They come from `data`, or the fitted file, or else are rebuilt from the projection.
    `image_shape` is needed only if the rows were given flat.
    """
    model = as_model(model)
    labels = labels_of(model)
    if cluster is not None:
        if not 0 <= cluster <= labels.max():
            raise ValueError(f"cluster must be from 0 to {labels.max()}; got {cluster}.")
        labels = np.where(labels == cluster, 0, -1)
    chosen = np.sort(choose_rows(labels, count))
    images = read_images(model, fitted_rows(model, data), chosen, image_shape)
    ax = style.axes_for(ax)
    _show(ax, images, math.ceil(math.sqrt(len(images))))
    name, total = "Data" if cluster is None else f"Cluster {cluster}", int((labels >= 0).sum())
    part = f"{len(chosen):,} of " * (len(chosen) < total)
    ax.set_title(f"{name}: {part}{style.counted(total, 'image')}")
    return ax


def cluster_montages(
    model: Any,
    figure: Figure | None = None,
    *,
    data: Any = None,
    count: int = 25,
    image_shape: Sequence[int] | None = None,
) -> Figure:
    """A montage of up to `count` random images for each of the 200 largest clusters."""
    model, rng = as_model(model), np.random.default_rng(0)
    groups = members(labels_of(model))[:_MAX_MONTAGES]
    chosen = [spread_over(group, count, rng) for group in groups]
    images = read_images(model, fitted_rows(model, data), np.concatenate(chosen), image_shape)
    across = min(len(groups), max(5, math.ceil(math.sqrt(len(groups)))))
    down = math.ceil(len(groups) / across)
    across, side = math.ceil(len(groups) / down), np.clip(12 / across, 1.3, 3)
    figure = style.figure_for(figure, (side * across, (side + 0.25) * down))
    grid = figure.add_gridspec(down, across)
    for label, part in enumerate(np.split(images, np.cumsum(list(map(len, chosen)))[:-1])):
        ax = figure.add_subplot(grid[label])
        _show(ax, part, width := math.ceil(math.sqrt(len(chosen[0]))), width)
        name = f"Cluster {label}" if across <= 6 else label
        ax.set_title(f"{name}: {style.counted(len(groups[label]), 'row')}", size="medium")
        for spine in ax.spines.values():
            spine.set(color=style.cluster_color(label), linewidth=3)
    return figure


def label_map(model: Any, ax: Axes | None = None) -> Axes:
    """Each pixel's cluster, after a fit with `feature_axis`. Of a volume, the middle slice."""
    model = as_model(model)
    shape = model.result.report.map_shape
    if not shape or len(shape) < 2:
        raise ValueError("A label map needs a cube opened with feature_axis.")
    middle = tuple(size // 2 for size in shape[:-2])
    plane, ax = labels_of(model).reshape(shape)[middle], style.axes_for(ax)
    step, grid = math.ceil(max(plane.shape) / _MAP_PIXELS), model.result.grid
    (down, top, bottom), (across, left, right) = (_extent(grid, shape, axis) for axis in (-2, -1))
    colors = style.rgba(plane[::step, ::step])
    ax.imshow(colors, extent=(left, right, bottom, top), interpolation="nearest")
    if grid and down in grid.coordinates:
        # North is up, in whichever order the lines are stored.
        ax.set_ylim(sorted((top, bottom)))
    ax.locator_params(nbins=4)
    ax.ticklabel_format(style="plain", useOffset=False)
    ax.set_xlabel(across, parse_math=False)
    ax.set_ylabel(down, parse_math=False)
    title = f"Map of the clusters at {list(middle)}" if middle else "Map of the clusters"
    ax.set_title(title)
    return ax


def _extent(grid: Grid | None, shape: Sequence[int], axis: int) -> tuple[str, float, float]:
    """An axis's name and outer edges: in its coordinates if they are evenly spaced numbers."""
    values = grid.coordinates.get(grid.dims[axis]) if grid else None
    if grid and values is not None and values.dtype.kind in "iuf" and len(values) > 1:
        steps = np.diff(values.astype(float))
        if (step := steps.mean()) and np.allclose(steps, step, rtol=0.05, atol=0):
            return grid.dims[axis], values[0] - step / 2, values[-1] + step / 2
    return ("pixel row", "pixel column")[axis], 0, shape[axis]


def is_image(shape: Sequence[int] | None) -> bool:
    """Whether rows of this shape are grey, or have colour channels first or last."""
    return shape is not None and (
        len(shape) == 2 or (len(shape) == 3 and (shape[2] in (1, 3, 4) or shape[0] in (1, 3, 4)))
    )


def shape_of_rows(model: Model, source: Rows | None) -> Sequence[int] | None:
    return model.result.report.row_shape or (source.row_shape if source else None)


def read_images(
    model: Model, source: Rows | None, indices: np.ndarray, shape: Sequence[int] | None = None
) -> np.ndarray:
    """Thumbnails as (image, y, x, 1 or 3 channels) bytes, on one scale of brightness."""
    shape, width = shape or shape_of_rows(model, source), model.result.report.n_features
    source = source if source and source.shape[1] == width else None
    if shape is None or not is_image(shape) or math.prod(shape) != width:
        raise ValueError(
            f"Rows of {width:,} values and shape {shape} are not images. Give image_shape, "
            "as (height, width) or (height, width, channels)."
        )
    order, parts = np.argsort(indices), []
    for batch in np.array_split(order, min(len(order), 1 + len(order) * width // _READ_VALUES)):
        images = read_features(model, source, indices[batch]).reshape(-1, *shape)
        if len(shape) == 2:
            images = images[..., None]
        elif shape[2] not in (1, 3, 4):
            images = np.moveaxis(images, 1, -1)
        step = math.ceil(max(images.shape[1:3]) / THUMBNAIL)
        parts.append(images[:, ::step, ::step, :3].astype(np.float32))
    images = np.concatenate(parts)[np.argsort(order)]
    # Rebuilt images overshoot, which would turn their background grey.
    low, high = np.quantile(images, (0, 1) if source else (0.05, 0.995))
    return np.round(255 * np.clip((images - low) / (high - low or 1), 0, 1)).astype(np.uint8)


def tile(images: np.ndarray, across: int, down: int = 1) -> np.ndarray:
    """Thumbnails in a grid of at least `down` lines, as one grey or colour image."""
    down = max(down, math.ceil(len(images) / across))
    spaces = (0, across * down - len(images)), (0, 1), (0, 1), (0, 0)
    padded = np.pad(images, spaces, constant_values=255)
    _, height, width, channels = padded.shape
    grid = padded.reshape(down, across, height, width, channels).swapaxes(1, 2)
    grid = grid.reshape(down * height, across * width, channels)[:-1, :-1]
    return grid[..., 0] if channels == 1 else grid


def _show(ax: Axes, images: np.ndarray, across: int, down: int = 1) -> None:
    ax.imshow(tile(images, across, down), cmap="gray", vmin=0, vmax=255)
    ax.set(xticks=[], yticks=[])
