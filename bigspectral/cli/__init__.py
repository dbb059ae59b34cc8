"""The command line."""

from bigspectral.cli.entry import main

__all__ = ["main"]
