"""AnnData's conventions: what each of its matrices holds, and what names their axes."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

from bigspectral.inputs.derived import name_rows
from bigspectral.inputs.rows import Rows, as_ids
from bigspectral.inputs.selection import Opened, Selection, choose_key, find_columns

#: For each slot, the frames that name its rows and its columns.
_FRAMES: dict[str, tuple[str | None, str | None]] = {
    **dict.fromkeys(["X", "layers"], ("obs", "var")),
    **dict.fromkeys(["obsm", "obsp"], ("obs", None)),
    **dict.fromkeys(["varm", "varp"], ("var", None)),
    "raw/X": ("obs", "raw/var"),
    "raw": ("raw/var", None),
}


def frames_of(key: str, rows: Rows) -> tuple[str | None, str | None]:
    down, across = _FRAMES.get(key) or _FRAMES.get(key.partition("/")[0], (None, None))
    return (across, down) if getattr(rows, "axes", None) == (0,) else (down, across)


def annotate(rows: Rows, key: str, columns: Any) -> None:
    slot, _, name = key.partition("/")
    if slot in ("obsp", "varp"):
        rows.kind = "distances" if "distances" in name.lower() else "affinity"
    elif slot in _FRAMES:
        rows.kind = "features"
    rows.is_expression = frames_of(key, rows) in (("obs", "var"), ("obs", "raw/var"))
    if columns is not None:
        rows.columns = tuple(map(str, columns))


def anndata_rows(
    data: Any, selection: Selection, open_matrix: Callable[[Any, Selection], Opened]
) -> Opened:
    """Rows of an `AnnData` object, in memory or backed; by default, of its `X`."""
    selection.allow("an AnnData object", "key", "id_column")
    slots = ("layers", "obsm", "obsp", "varm", "varp")
    keys = [f"{slot}/{name}" for slot in slots for name in getattr(data, slot) if name]
    keys = ["X"] * (data.X is not None) + ["raw/X"] * (data.raw is not None) + keys
    key = choose_key(selection.key or ("X" if "X" in keys else None), keys, "The AnnData object")

    def look_up(path: str) -> Any:
        slot, _, name = path.partition("/")
        found = getattr(data, slot)
        return getattr(found, name) if slot == "raw" else found[name] if name else found

    rows, rest = open_matrix(look_up(key), replace(selection, key=None, id_column=None))
    down, across = frames_of(key, rows)
    if down:
        frame, column = look_up(down), selection.id_column
        names = frame.index
        if column is not None:
            names = frame.iloc[:, find_columns([column], list(frame), frame.shape[1])[0]]
        name_rows(rows, as_ids(names))
    annotate(rows, key, look_up(across).index if across else None)
    return rows, rest
