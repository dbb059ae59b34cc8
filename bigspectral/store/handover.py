"""Hands text that this process has parsed to a cluster's workers, through the store."""

from typing import Any

from bigspectral.blocks import Call, Values
from bigspectral.blocks.per_row import array_of
from bigspectral.inputs.rows import Rows, View
from bigspectral.store.folder import Folder
from bigspectral.store.steps import step_group


class HandedOver(View):
    """Dense rows whose windows are written as they are asked for, to steps that start alike."""

    def __init__(self, rows: Rows, folder: Folder, prefix: str) -> None:
        super().__init__(rows)
        self.folder, self.prefix, self.is_parsed = folder, prefix, False

    def window(self, start: int, stop: int) -> Any:
        place = step_group(self.folder, f"{self.prefix}.{start}")
        place.write(Values(self.read(start, stop)).arrays())
        return Call(array_of, place.made_by(Values.of_arrays))
