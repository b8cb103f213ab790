"""What is published from the curves. A new output is a module here, and an entry in OUTPUTS."""

from stream_app.engine.outputs.output import Budget, Needs, Output, Write
from stream_app.engine.outputs.snapshots import Snapshots

OUTPUTS: tuple[type[Output], ...] = (Snapshots,)

__all__ = ["OUTPUTS", "Budget", "Needs", "Output", "Write"]
