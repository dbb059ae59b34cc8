"""Figures as the text of a table."""

import re
from collections.abc import Iterable, Sequence


def fill(page: str, name: str, text: str) -> str:
    """The page with this text between its two comments of that name."""
    before, _, after = re.split(f"(?s)<!-- {name} -->(.*)<!-- /{name} -->", page)
    text = re.sub(r"\n{3,}", "\n\n", text.strip())
    return f"{before}<!-- {name} -->\n\n{text}\n\n<!-- /{name} -->{after}"


def grid(header: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    lines = [header, ["---", *["---:"] * (len(header) - 1)], *rows]
    return "\n".join(f"| {' | '.join(line)} |" for line in lines) if lines[2:] else ""


def number(value: float | None, style: str = "") -> str:
    """Three significant digits unless a style is given, and a dash for nothing."""
    if value is None:
        return "–"
    return format(value, style or (",.0f" if value >= 99.95 else "#.3g"))


def score(figures: dict, key: str) -> str:
    return number(figures.get(key), ".3f")


def gigabytes(size: float | None) -> str:
    return number(size and size / 1e9, ".2f")


def duration(figures: dict | None, ours: dict | None = None) -> str:
    """Seconds, as a bound if the run was stopped, and then as a multiple of ours."""
    if figures is None or "seconds" not in figures:
        return "–" if figures is None else "failed"
    bound = "> " * figures.get("stopped", False)
    multiple = f" ({bound}{figures['seconds'] / ours['seconds']:.1f}×)" if ours else ""
    return f"{bound}{number(figures['seconds'])}{multiple}"


def ratios(results: dict[str, dict], pairs: dict[str, tuple[str, str]]) -> str:
    """A line for each named pair of cells that were both measured: the ratio of their times."""
    return "\n".join(
        f"- {name}: {results[a]['seconds'] / results[b]['seconds']:.2f}×"
        for name, (a, b) in pairs.items()
        if a in results and b in results
    )
