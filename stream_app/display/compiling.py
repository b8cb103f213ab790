"""A word of explanation for the one long wait: numba compiling what is not yet in its cache."""

import sys

from numba.core import event


class _Notice(event.Listener):
    given = False

    def on_start(self, _: event.Event) -> None:
        if not self.given:
            self.given = True
            print("Compiling numerical code: up to a minute, the first time only.", file=sys.stderr)

    def on_end(self, _: event.Event) -> None:
        pass


def announce_compiling() -> None:
    if sys.stderr.isatty():
        event.register("numba:compile", _Notice())
