"""`--text-column`, and the data behind a summary or a report."""

from argparse import Namespace
from contextlib import suppress
from typing import Any

from bigspectral.inputs import Rows, open_rows
from bigspectral.inputs.errors import InputError
from bigspectral.inputs.files import detect_format
from bigspectral.inputs.location import Location


def without_texts(args: Namespace, selection: dict[str, Any]) -> dict[str, Any]:
    """The options under which a table's texts are not among its features."""
    if not args.text_column or not _is_table(args.input, selection):
        return selection
    return selection | {"exclude": [*selection.get("exclude", ()), args.text_column]}


def open_texts(args: Namespace, rows: Rows | None) -> Rows | None:
    """The fitted file again, with the texts as its ids."""
    if not args.text_column:
        return None
    if rows is None or rows.origin is None or rows.is_network:
        raise ValueError(
            "--text-column needs the table or AnnData file that was fitted, and it is not at hand "
            "or has changed."
        )
    options = rows.origin | _address(args, rows.origin)
    if "id_column" in options and _is_table(options["source"], options):
        options["exclude"] = [*options.get("exclude", ()), options["id_column"]]
    return open_rows(**options | {"id_column": args.text_column})


def describing_rows(args: Namespace, rows: Rows | None) -> Rows | None:
    """Cells that were fitted on an embedding are described by their genes, if the file has them."""
    if rows and rows.origin and str(rows.origin.get("key")).startswith("obsm/"):
        with suppress(InputError):
            return open_rows(**_address(args, rows.origin), key="X")
    return rows


def _address(args: Namespace, origin: dict[str, Any]) -> dict[str, Any]:
    """As the user gave it, if they did: an origin never holds credentials."""
    source = getattr(args, "input", origin["source"])
    return {"source": source, "storage_options": getattr(args, "storage_options", None)}


def _is_table(source: str, options: dict[str, Any]) -> bool:
    location = Location(source, options.get("storage_options"))
    with location.reading():
        return detect_format(location) in ("csv", "parquet")
