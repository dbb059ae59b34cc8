"""What a command writes: checked before the work, and written whole after it."""

import json
import sys
import warnings
from argparse import Namespace
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from bigspectral.cli import refitting
from bigspectral.cli.describing import describing_rows
from bigspectral.cli.spelling import as_options
from bigspectral.inputs.rows import Rows
from bigspectral.interpret.lineage import numbers_of
from bigspectral.interpret.summary import summarize
from bigspectral.labels.hierarchy import Hierarchy
from bigspectral.outputs.atomic import already_exists, check_folder, replacing
from bigspectral.outputs.label_files import Relabelled, check_label_format, write_labels
from bigspectral.outputs.overlap import refuse_overlap
from bigspectral.outputs.small_tables import check_table_format, write_frame
from bigspectral.pipeline.model import Model
from bigspectral.store.folder import Folder


def is_finished(store: str | None) -> bool:
    from bigspectral.store.results import finished_attributes

    return store is not None and bool(finished_attributes(Folder(store)))


def check_file(name: str, others: Sequence[str | None], may_exist: bool) -> None:
    """Refuse an output file that cannot be written, or would harm one of the `others`."""
    if "://" in name:
        raise ValueError("Label files, reports and pictures are written to local paths, not URLs.")
    path = Path(name)
    refuse_overlap(name, others)
    check_folder(path)
    if path.exists() and not path.is_file():
        raise ValueError(f"{name} exists and is not a regular file. Choose another path.")
    if path.exists() and not may_exist:
        raise already_exists(name)


def _check_store(store: Folder) -> None:
    store.check_is_ours()
    if store.is_local and not (path := Path(store.path)).exists():
        # The store creates the folders that it lacks, so the first of those is what matters.
        check_folder(next(p for p in (path, *path.parents) if p.parent.exists()))


def check_results(args: Namespace, *sources: str | None) -> None:
    """Check the outputs of `cluster` or `recluster` against what they read."""
    if not (args.output or _files(args) or args.json or getattr(args, "dry_run", False)):
        raise ValueError("Say where the result goes: -o RESULT.zarr, --labels FILE, or both.")
    if args.like:
        refitting.check(args)
    elif args.changes:
        raise ValueError("--changes needs --like, the result to compare with.")
    if args.output:
        _check_store(Folder(args.output))
    # A finished store is either refused or repeated, and then its files come out the same.
    may_exist = args.overwrite or is_finished(args.output)
    if args.labels:
        check_label_format(args.labels)
    if args.levels and Path(args.labels or "").suffix.lower() not in (".csv", ".tsv", ".parquet"):
        raise ValueError(
            "--levels adds columns to a table: give --labels a .csv, .tsv or .parquet."
        )
    for table in filter(None, [args.summary, args.changes]):
        check_table_format(table)
    for place, name in enumerate(files := _files(args)):
        check_file(name, [*sources, args.output, args.like, *files[:place]], may_exist)


def _files(args: Namespace) -> list[str]:
    return list(filter(None, [args.labels, args.summary, args.changes, args.report]))


def write_results(args: Namespace, model: Model, rows: Rows | None, texts: Rows | None) -> None:
    changes = None
    if args.like:
        model, changes = refitting.number_like(args, model)
    clustering, report = model.result.clustering, model.result.report
    assert clustering is not None
    if args.labels:
        write_labels(
            args.labels,
            Relabelled(clustering.labels, numbers_of(model)),
            clustering.confidence,
            ids=model.result.ids,
            levels=_levels(args, clustering.hierarchy),
            map_shape=report.map_shape,
            grid=model.result.grid,
            overwrite=args.overwrite,
        )
    if args.changes:
        write_frame(args.changes, changes, args.overwrite)
    if args.summary or args.report:
        rows = describing_rows(args, rows)
    if args.summary:
        write_summary(args, model, rows, texts)
    if args.report:
        write_page(model, args.report, args.overwrite, data=rows, texts=texts)
    if args.json:
        print(json.dumps(report.to_dict(), indent=2))
    say(args, as_options(repr(report)))
    if changes is not None:
        say(args, f"{'Changes':<13}{refitting.count_changes(changes)}")
    written = [args.output and str(Folder(args.output)), *_files(args)]
    if any(written):
        say(args, f"{'Written':<13}{', '.join(filter(None, written))}")
    if args.quiet:
        model.warn_if_inaccurate()


def _levels(args: Namespace, hierarchy: Hierarchy | None) -> dict[str, Relabelled]:
    if not args.levels:
        return {}
    if hierarchy is None:
        raise ValueError("This result has no hierarchy. Run recluster with another output first.")
    counts = hierarchy.levels if args.levels == "auto" else args.levels
    # A count past the finest must not cost the user the fit, which may not have been stored.
    if beyond := [count for count in counts if count > hierarchy.finest]:
        warnings.warn(
            f"The hierarchy ends at {hierarchy.finest:,} clusters, so the table has no column for "
            f"{', '.join(map(str, beyond))}. A larger -k makes it finer.",
            stacklevel=2,
        )
    return {
        f"level_{count}": Relabelled(hierarchy.leaves, hierarchy.leaf_labels(count))
        for count in counts
        if count not in beyond
    }


def write_summary(args: Namespace, model: Model, rows: Rows | None, texts: Rows | None) -> None:
    summary = summarize(model.using(verbose=False), rows, texts)
    table = summary.reset_index().assign(cluster=numbers_of(model))
    write_frame(args.summary, table, args.overwrite)


def write_page(model: Model, path: Any, overwrite: bool, **options: Any) -> None:
    from bigspectral.plot import write_report

    with replacing(path, overwrite) as draft:
        write_report(model.using(verbose=False), draft, **options)


def say(args: Namespace, message: str) -> None:
    if not getattr(args, "quiet", False):
        print(message, file=sys.stderr)
