"""Drives every control with a real pointer, in a Tk window on an X server of the test's own."""

import json
import os
import shutil
import subprocess
import sys
import time
from importlib.util import find_spec

import pytest

pytestmark = [
    pytest.mark.slow,
    pytest.mark.skipif(
        not (shutil.which("Xvfb") and shutil.which("xdotool") and find_spec("_tkinter")),
        reason="Xvfb, xdotool or Tk is not installed",
    ),
]


def test_every_control_answers_the_mouse():
    server = subprocess.Popen(
        ["Xvfb", "-displayfd", "1", "-nolisten", "tcp", "-screen", "0", "1400x900x24"],
        stdout=subprocess.PIPE,
        text=True,
    )
    with server:
        try:
            env = os.environ | {
                "DISPLAY": f":{int(server.stdout.readline())}",
                "MPLBACKEND": "tkagg",
            }
            run = subprocess.run(
                [sys.executable, __file__], env=env, capture_output=True, text=True, timeout=240
            )
        finally:
            server.terminate()
    assert run.returncode == 0 and "Traceback" not in run.stderr, run.stderr
    seen = json.loads(run.stdout)
    assert seen["moved"] == seen["controls"]
    assert seen["turned"] > 10
    assert "0 edges" in seen["titles"] and "Graph: 0 edges" in seen["titles"]


def drive():
    from matplotlib import pyplot

    from bigspectral.explore import explore

    pyplot.ion()
    explorer = explore()
    canvas, moved, titles = explorer.figure.canvas, set(), set()
    widget = canvas.get_tk_widget()

    def wait_for(is_done):
        deadline = time.monotonic() + 30
        while not is_done():
            assert time.monotonic() < deadline, explorer.values
            canvas.start_event_loop(0.01)
        canvas.flush_events()
        titles.update(ax.get_title() for ax in explorer.figure.axes if ax.get_visible())

    def point(ax, x, y, *action):
        x, y = ax.transAxes.transform((x, y))
        spot = widget.winfo_rootx() + x, widget.winfo_rooty() + widget.winfo_height() - y
        subprocess.run(["xdotool", "mousemove", *(f"{v:.0f}" for v in spot), *action], check=True)

    def click(name, x, y=0.5):
        before = explorer.values[name]
        point(explorer.controls[name].ax, x, y, "click", "1")
        wait_for(lambda: explorer.values[name] != before)
        moved.add(name)

    def choose(name, option):
        control = explorer.controls[name]
        x, y = control.widget.labels[control.options.index(option)].get_position()
        click(name, x + 0.02, y)
        assert explorer.values[name] == option

    wait_for(widget.winfo_viewable)
    (space,) = explorer.views["Clustering"]["embedding"].axes
    azimuth = space.azim
    point(space, 0.4, 0.5, "mousedown", "1")
    point(space, 0.7, 0.5, "mouseup", "1")
    wait_for(lambda: space.azim != azimuth)
    turned = abs(space.azim - azimuth)

    for option in explorer.controls["data_set"].options[1:]:
        choose("data_set", option)
    for name in ("dimension", "n_clusters", "sigma"):
        click(name, 0.9)
    for end in ("", "_2"):
        click(f"n_neighbors{end}", 0.7)
        click(f"weighted{end}", 0.3)
        for option in ("full", "mutual kNN", "symmetric kNN", "ε"):
            choose(f"graph{end}", option)
        click(f"epsilon{end}", 0.01)
        choose("view", "Clustering" if end else "Graphs")
    controls = sorted(explorer.controls)
    return {"moved": sorted(moved), "controls": controls, "turned": turned, "titles": list(titles)}


if __name__ == "__main__":
    print(json.dumps(drive()))
