"""The library's messages, with its settings spelt as options of the command line."""

import ast
import re
import shlex
from dataclasses import fields

from bigspectral.pipeline.settings import Settings

_INPUT = "key columns exclude id_column feature_axis header transpose storage_options"
_EDGES = "source_column target_column weight_column"
_NAMES = [*(field.name for field in fields(Settings)), *_INPUT.split(), *_EDGES.split()]
_PHRASES = {
    "read it with open_graph (--edges)": "add --edges",
    "use open_graph (--edges)": "add --edges",
    "Open it with": "Add",
    "open it with": "add",
    " and fit with": "",
}
_QUOTED = r"""'(?:[^'\\\n]|\\.)*'|"(?:[^"\\\n]|\\.)*\""""
_VALUE = rf"{_QUOTED}|\[(?:{_QUOTED}|[\d, ])*\]|-?\w+(?:\.\d+)?"
# What is in quotes is the user's own text, and a name beside a slash is part of a path.
_SETTING = re.compile(
    rf"(?<!\w)(?:{_QUOTED})|(?<![^\s(])(?P<name>{'|'.join(_NAMES)})"
    rf"(?:=(?P<value>{_VALUE})(?P<comma>, (?=\w+=))?|\b(?P<verb> must| is | applies| needs)?)"
    r"(?(comma)|(?(value)(?![\w/])|(?(verb)|(?![/=-]|\.\w))))"
)


def as_options(message: str) -> str:
    for phrase, shorter in _PHRASES.items():
        message = message.replace(phrase, shorter)
    return _SETTING.sub(_spelt, message)


def _spelt(found: re.Match) -> str:
    name, text = found["name"], found["value"]
    # Alone, "store" or "weights" is a plain word, unless the message is about it.
    is_subject = found["verb"] and found.string[: found.start()] in ("", "error: ", "warning: ")
    if name is None or not (text or "_" in name or is_subject):
        return found[0]
    flag = "--" + name.replace("_", "-")
    if text is None:
        return flag + (found["verb"] or "")
    if text in ("True", "False"):
        words = [flag] if text == "True" else [f"--no-{flag[2:]}"]
        words = [flag, "none"] if name == "weight_column" else words
    else:
        value = ast.literal_eval(text) if text[0] in "'\"[" else text.replace("None", "none")
        words = [flag, *map(str, value if isinstance(value, list) else [value])]
    return shlex.join(words) + " " * bool(found["comma"])
