"""A picture of each model's curves: lines with bands for one input, heat maps for two."""

from collections.abc import Sequence
from pathlib import Path

import matplotlib
from matplotlib.figure import Figure

from stream_app.display.plot.lines import line_panels
from stream_app.display.plot.maps import map_panels
from stream_app.display.plot.panels import Drawing, Panel
from stream_app.display.text import prominence
from stream_app.errors import UserError

__all__ = ["Drawing", "check_plot", "draw", "save_plot"]

FORMATS = (".png", ".svg", ".pdf")
MAX_PANELS = 24

_STYLE = {
    "text.parse_math": False,  # a key such as "$x$" is text
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.titlelocation": "left",
    "axes.titlesize": 11,
    "legend.frameon": False,
    "legend.fontsize": 9,
}


def check_plot(path: Path, most_inputs: int) -> None:
    """Fail before the work rather than after it."""
    if path.suffix.lower() not in FORMATS:
        raise UserError(f"--plot {path}: end the name with {', '.join(FORMATS)}.")
    if not path.parent.is_dir():
        raise UserError(f"--plot {path}: there is no folder {path.parent}.")
    if most_inputs > 2:
        raise UserError("--plot draws one or two inputs; use --json for more.")


def save_plot(path: Path, models: Sequence[Drawing]) -> None:
    with matplotlib.rc_context(_STYLE):  # type: ignore[arg-type]
        figure = draw(models)
        try:
            figure.savefig(path, dpi=120)
        except OSError as error:
            raise UserError(f"--plot {path}: {error.strerror}.") from None


def draw(models: Sequence[Drawing]) -> Figure:
    panels = [panel for model in models for panel in _panels(model)][:MAX_PANELS]
    across = 1 if len(panels) < 2 else 2 if len(panels) % 3 else 3
    down = max(-(-len(panels) // across), 1)
    figure = Figure(figsize=(max(8.5, 6 * across), 4.4 * down), layout="constrained")
    for place, panel in enumerate(panels, 1):
        panel(figure.add_subplot(down, across, place))
    return figure


def _panels(model: Drawing) -> list[Panel]:
    largest = sorted((s for s in model.snapshots if s.points), key=prominence)
    if not largest:
        return []
    panels = line_panels if len(largest[0].inputs) == 1 else map_panels
    return list(panels(model._replace(snapshots=largest)))
