"""`--like`: the numbers of an earlier result, carried over to this one and kept in its store."""

from argparse import Namespace
from dataclasses import replace
from typing import Any

from bigspectral.interpret.lineage import trace
from bigspectral.outputs.overlap import refuse_overlap
from bigspectral.pipeline.model import Model
from bigspectral.store.folder import Folder


def check(args: Namespace) -> None:
    """Before the fit, so that a wrong path costs nothing."""
    if args.output:
        refuse_overlap(args.output, [args.like])
    if Model.load(args.like).result.clustering is None:
        raise ValueError(f"{args.like} is an embedding; it has no clusters to continue.")


def number_like(args: Namespace, model: Model) -> tuple[Model, Any]:
    """The model with its new numbers, and the table of changes."""
    from bigspectral.store.results import amend, refuse_to_replace

    lineage, report = trace(Model.load(args.like), model.using(verbose=False)), model.result.report
    numbers = lineage.numbers.tolist()
    if numbers != report.cluster_numbers:
        if report.cluster_numbers and not args.overwrite:
            raise refuse_to_replace(Folder(args.output))
        report = replace(report, cluster_numbers=numbers, next_number=lineage.next_number)
        model = Model(replace(model.result, report=report), model.settings)
        if args.output:
            with model._session() as session:
                amend(session.engine, Folder(args.output), model.result)
            # Labels that it had left in the store have just been written again.
            model.result = Model.load(args.output).result
    return model, lineage.table()


def count_changes(table: Any) -> str:
    """Old clusters are counted, except for those that appeared."""
    counts = table.assign(old=table["old"].fillna(table["new"])).groupby("change")["old"].nunique()
    return ", ".join(f"{count:,} {change}" for change, count in counts.items())
