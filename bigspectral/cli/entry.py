"""The command line: how a command starts, and how it ends."""

import os
import signal
import sys
import warnings
from argparse import Namespace
from collections.abc import Sequence
from importlib import import_module
from typing import Any

from bigspectral.cli.parser import build_parser
from bigspectral.cli.spelling import as_options

BAD_INPUT = 2


class Terminated(KeyboardInterrupt):
    """SIGTERM, which unwinds just as Ctrl-C does."""


def main(argv: Sequence[str] | None = None) -> int:
    """Run one command and return its exit status."""
    args = build_parser().parse_args(argv)
    previous = signal.signal(signal.SIGTERM, _terminate)
    try:
        with warnings.catch_warnings():
            warnings.showwarning = _show_warning
            module = "demo" if args.command == "demo" else "commands"
            getattr(import_module(f"{__package__}.{module}"), args.command)(args)
            sys.stdout.flush()
    except KeyboardInterrupt as stop:
        _tell(f"stopped. {_how_to_go_on(args)}")
        return 128 + (signal.SIGTERM if isinstance(stop, Terminated) else signal.SIGINT)
    except BrokenPipeError:
        # Whoever read the output has left; keep Python's last flush from failing as well.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 1
    except (ValueError, MemoryError, OSError) as error:
        return _fail(error, args)
    finally:
        signal.signal(signal.SIGTERM, previous)
    return 0


def _fail(error: Exception, args: Namespace) -> int:
    from bigspectral.inputs.errors import is_disk_full

    if is_disk_full(error):
        place = getattr(error, "filename", None) or getattr(args, "output", None) or "the output"
        _tell(f"error: no room on the disk for {place}. Free some. {_how_to_go_on(args)}")
        return 1
    _tell(f"error: {str(error) or 'out of memory.'}")
    return BAD_INPUT


def _how_to_go_on(args: Namespace) -> str:
    if args.command == "cluster" and args.output:
        return "Run the same command again to resume from the last checkpoint."
    return "Run the same command again to start over."


def _terminate(*_: Any) -> None:
    raise Terminated


def _show_warning(message: Any, *_: Any, **__: Any) -> None:
    _tell(f"warning: {message}")


def _tell(message: str) -> None:
    print(f"bigspectral: {as_options(str(message))}", file=sys.stderr)
