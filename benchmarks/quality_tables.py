"""The tables of docs/quality.md, from the stored results."""

from collections.abc import Sequence

import numpy as np

from benchmarks.markdown import grid, number, score
from benchmarks.quality_ours import BEST_LEVEL, CHOSEN, GIVEN
from benchmarks.quality_suites import SUITES

#: By set and then by method, beside the set's number of "classes".
Sets = dict[str, dict]
Results = dict[str, Sets]

_TOLD_THE_COUNT = {GIVEN, "scikit-learn", "k-means", "Leiden at k"}
_FIELD_TITLES = {
    "field": "Field sets",
    "further": "Further field sets",
    "held": "Held-out tables",
    "held-unequal": "Held-out 10:1 subsets",
}
_SHAPE_TITLES = {
    "shapes": "Shapes",
    "further-shapes": "Further shapes",
    "held-shapes": "Held-out shapes",
    "generated": "Generated sets",
}
_U_SENC_NMI = {"pendigits": 0.853, "usps11k": 0.739, "letters": 0.459}


def tables(results: Results) -> dict[str, str]:
    """The text for each of the page's marked places."""
    results = {suite: results.get(suite, {}) for suite in SUITES}
    each_set = {name: _each_set(name, results[name]) for name in SUITES if SUITES[name].peers}
    return each_set | {
        "field-means": _means(results, _FIELD_TITLES),
        "shape-means": _means(results, _SHAPE_TITLES),
        "steadiness": _steadiness(results["field"]),
        "moons": _moons(results["moons"]),
        "images": _images(results["mnist"] | results["fashion"]),
        "published": _published(results["classic"]),
    }


def _methods(suite: str) -> list[str]:
    methods = [GIVEN, CHOSEN, BEST_LEVEL, *SUITES[suite].peers]
    return sorted(methods, key=lambda method: method not in _TOLD_THE_COUNT)


def _each_set(suite: str, sets: Sets) -> str:
    methods = _methods(suite)
    rows = [
        [name, str(found["classes"]), *(_cell(suite, method, [found]) for method in methods)]
        for name, found in sets.items()
    ]
    if suite not in _FIELD_TITLES | _SHAPE_TITLES:
        rows.append(["**Mean**", "", *(_cell(suite, m, list(sets.values())) for m in methods)])
    return grid(["Set", "Classes", *methods], rows)


def _means(results: Results, titles: dict[str, str]) -> str:
    methods = _methods(next(iter(titles)))
    rows = []
    for suite, title in titles.items():
        sets = list(results[suite].values())
        rows.append([title, str(len(sets)), *(_cell(suite, method, sets) for method in methods)])
    return grid(["Mean of", "Sets", *methods], rows)


def _cell(suite: str, method: str, sets: Sequence[dict]) -> str:
    """One set's scores and count, or the means of several. A mean needs all its sets."""
    if not sets or any(method not in found for found in sets):
        return "–"
    is_field, is_mean = suite in _FIELD_TITLES, len(sets) > 1
    text = " / ".join(
        number(np.mean([found[method][key] for found in sets]), "z.3f" if is_mean else "z.2f")
        for key in (["ari", "f1"] if is_field else ["ari"])
    ).replace("-", "−")
    if method in _TOLD_THE_COUNT or (is_mean and is_field):
        return text
    counts = [round(np.median(found[method]["counts"])) for found in sets]
    n_right = sum(count == found["classes"] for count, found in zip(counts, sets, strict=True))
    return f"{text} ({n_right} right)" if is_mean else f"{text} ({counts[0]})"


def _steadiness(sets: Sets) -> str:
    rows, spreads, steps = [], [], []
    for name, found in sets.items():
        if figures := found.get("steadiness"):
            counts, aris = figures["counts"], list(figures["steps"].values())
            spreads.append(np.ptp(counts) / np.median(counts))
            steps += aris
            rows.append([name, ", ".join(map(str, counts)), f"{spreads[-1]:.0%}", _passed(aris)])
    if rows:
        rows.append(["**All**", "", f"at most {max(spreads):.0%}", _passed(steps)])
    return grid(["Set", "Chosen counts", "Spread", "Steady steps"], rows)


def _moons(sets: Sets) -> str:
    draws: dict[str, list] = {}
    for name, found in sets.items():
        if GIVEN in found:
            draws.setdefault(name.partition(",")[0], []).append(found)
    rows = [
        [ratio, *(_passed([draw[method]["ari"] for draw in found]) for method in (GIVEN, CHOSEN))]
        for ratio, found in draws.items()
    ]
    return grid(["Moons", "Whole, count given", "Whole, count chosen"], rows)


def _passed(aris: list[float]) -> str:
    return f"{sum(ari >= 0.9 for ari in aris)} of {len(aris)}"


def _images(sets: Sets) -> str:
    def span(ends: list[float], style: str) -> str:
        return " to ".join(dict.fromkeys(format(end, style) for end in ends))

    styles = {"count": ".0f", "accuracy": ".3f", "nmi": ".3f", "confident": ".3f"}
    rows = [
        [f"{name}, count {how}", *(span(found[method][key], styles[key]) for key in styles)]
        for name, found in sets.items()
        for method, how in ((GIVEN, "given"), (CHOSEN, "chosen"))
        if method in found
    ]
    return grid(["Set", "Clusters", "Accuracy", "NMI", "Most confident 90%"], rows)


def _published(sets: Sets) -> str:
    rows = [
        [name, score(sets.get(name, {}).get(GIVEN, {}), "nmi"), f"{nmi:.3f}"]
        for name, nmi in _U_SENC_NMI.items()
    ]
    return grid(["Set", GIVEN, "U-SENC"], rows)
