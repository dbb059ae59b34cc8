"""Finds text that a reader of a figure could not read."""

from itertools import combinations
from unittest.mock import patch

from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.text import Text


def unreadable_text(figure):
    """The drawn strings that leave the figure, and the pairs of them that overlap."""
    drawn, draw = {}, Text.draw

    def record(text, renderer):
        draw(text, renderer)
        if text.get_visible() and text.get_text().strip():
            drawn[text] = Text.get_window_extent(text, renderer).padded(-1)

    with patch.object(Text, "draw", record):
        FigureCanvasAgg(figure).draw()
    assert drawn
    outside = [
        text.get_text()
        for text, box in drawn.items()
        if figure.bbox.count_contains(box.corners()) < 4
    ]
    # The box around slanted text is mostly empty.
    upright = [text for text in drawn if text.get_rotation() % 90 == 0]
    return outside + [
        (a.get_text(), b.get_text())
        for a, b in combinations(upright, 2)
        if drawn[a].overlaps(drawn[b])
    ]
