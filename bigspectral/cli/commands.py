"""One function for each command."""

import json
from argparse import Namespace
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np

from bigspectral.cli import outputs
from bigspectral.cli.arguments import open_input, scheduler, selection_of, settings_of
from bigspectral.cli.describing import describing_rows, open_texts
from bigspectral.inputs import Rows, match_columns, open_rows
from bigspectral.inputs.errors import InputError
from bigspectral.interpret.cubes import grid_of
from bigspectral.interpret.lineage import numbers_of, renumbered
from bigspectral.interpret.sources import fitted_rows
from bigspectral.outputs.atomic import replacing
from bigspectral.outputs.label_files import (
    check_label_format,
    check_label_shape,
    is_label_file,
    write_labels,
)
from bigspectral.outputs.small_tables import check_table_format
from bigspectral.pipeline import fitting
from bigspectral.pipeline.ids import id_batches
from bigspectral.pipeline.model import Model
from bigspectral.pipeline.report import Report
from bigspectral.pipeline.settings import GRAPH_SETTINGS, RESULT_SETTINGS, Settings
from bigspectral.store.folder import scratch_beside


def cluster(args: Namespace) -> None:
    settings = Settings(**settings_of(args), store=args.output)
    outputs.check_results(args, args.input)
    with scratch_beside(args.output):
        rows = open_input(args)
        texts = open_texts(args, rows)
    check_label_shape(args.labels, rows.map_shape)
    with scheduler(args.scheduler):
        if args.dry_run:
            plan = fitting.preview_plan(rows, settings)
            print(json.dumps(plan.to_dict(), indent=2) if args.json else plan)
        else:
            outputs.write_results(args, Model.fit(rows, settings), rows, texts)


def recluster(args: Namespace) -> None:
    source = Model.load(args.result).using(**settings_of(args))
    outputs.check_results(args, args.result, source.fitted_file)
    if source.result.lacks_ids and args.labels and Path(args.labels).suffix.lower() != ".npy":
        raise ValueError(
            f"{args.result} was fitted by bigspectral 0.1.0, which did not store the ids. "
            "Write the labels as .npy, in the order of the fitted rows, or cluster the file again."
        )
    check_label_shape(args.labels, source.result.report.map_shape)
    rows = fitted_rows(source) if args.summary or args.report else None
    texts = open_texts(args, rows) if args.summary or args.report else None
    with scheduler(args.scheduler):
        model = None if args.overwrite else _earlier_reclustering(source, args.output)
        model = model or source.recluster(args.n_clusters, args.output, args.overwrite)
        outputs.write_results(args, model, rows, texts)


def _earlier_reclustering(wanted: Model, store: str | None) -> Model | None:
    """The result in `store`, if it has the wanted settings and the same graph."""
    if store is None or not outputs.is_finished(store):
        return None
    found = Model.load(store)
    probes = np.unique(np.linspace(0, wanted.result.report.n_rows - 1, 200).astype(int))

    def facts(model: Model) -> list[Any]:
        report, names = model.result.report, (*GRAPH_SETTINGS, *RESULT_SETTINGS, "random_state")
        ids = model.result.ids and model.result.ids.digest
        return [report.n_rows, report.n_edges, ids, *(getattr(model.settings, n) for n in names)]

    is_same = facts(found) == facts(wanted) and np.array_equal(
        found.sample(probes).degrees, wanted.sample(probes).degrees, equal_nan=True
    )
    return found if is_same else None


def predict(args: Namespace) -> None:
    check_label_format(args.labels)
    may_exist = args.overwrite or is_label_file(args.labels)
    model = Model.load(args.result).using(**settings_of(args))
    outputs.check_file(args.labels, [args.input, args.result, model.fitted_file], may_exist)
    rows = _new_rows(args, model.result.report)
    check_label_shape(args.labels, rows.map_shape)
    with scheduler(args.scheduler):
        labels, confidence = model.predict(rows)
    labels = renumbered(labels, numbers_of(model))
    options = {"ids": id_batches(rows), "map_shape": rows.map_shape, "overwrite": args.overwrite}
    write_labels(args.labels, labels, confidence, grid=grid_of(rows), **options)  # type: ignore[arg-type]
    outputs.say(args, f"Wrote the labels of {len(labels):,} rows to {args.labels}.")


def _new_rows(args: Namespace, report: Report) -> Rows:
    """The input, selected as the fitted file was wherever that applies to it."""
    given, fitted = selection_of(args), report.source or {}
    names = ["key", "id_column", "feature_axis", "header", "transpose"]
    names += ["columns", "exclude"] * (not report.columns or "transpose" in fitted)
    if inherited := {n: fitted[n] for n in names if n in fitted and n not in given}:
        with suppress(InputError):
            return match_columns(args.input, report.columns, **inherited, **given)
    return match_columns(args.input, report.columns, **given)


def report(args: Namespace) -> None:
    from bigspectral.inputs.truth import read_labels

    path = Path(args.output)
    may_exist = args.overwrite or path.suffix.lower() in (".html", ".htm")
    model = Model.load(args.result)
    sources = [args.result, args.truth, model.fitted_file]
    outputs.check_file(args.output, sources, may_exist)
    if args.summary:
        check_table_format(args.summary)
        outputs.check_file(args.summary, [*sources, args.output], args.overwrite)
    truth = None if args.truth is None else read_labels(args.truth, args.truth_key)
    texts = open_texts(args, rows := fitted_rows(model))
    rows = describing_rows(args, rows)
    if args.summary:
        outputs.write_summary(args, model, rows, texts)
    outputs.write_page(model, path, args.overwrite, truth=truth, data=rows, texts=texts)
    outputs.say(args, f"Wrote {' and '.join(filter(None, [args.output, args.summary]))}.")


def explore(args: Namespace) -> None:
    from bigspectral.explore import explore

    if args.save:
        outputs.check_file(args.save, [args.input], may_exist=True)
    source, selection = args.input, selection_of(args)
    if source is None and selection:
        raise ValueError("Options that select rows or columns need an INPUT.")
    if selection:
        source = open_rows(source, **selection)
    if args.save is None:
        explore(source)
        return
    with replacing(args.save, args.overwrite) as draft:
        explore(source, save=draft)
    outputs.say(args, f"Wrote {args.save}.")
