"""Run the farm against the stack, and show what comes back through Kafka."""

import math
import time
from collections.abc import Generator
from contextlib import ExitStack, closing

from rich.console import Console
from rich.live import Live

from stream_app.client import Client
from stream_app.demo.farm import Farm
from stream_app.demo.stack import Stack, running_stack
from stream_app.demo.view import View

FAULT_SECONDS = 25
FRAME_SECONDS = 0.2


def run_demo(seconds: float | None, port: int) -> None:
    console = Console(highlight=False)
    with ExitStack() as cleanup:
        stack = cleanup.enter_context(
            running_stack(port, lambda step: print(step, "...", flush=True))
        )
        farm = Farm(min(FAULT_SECONDS, 0.6 * (seconds or math.inf)))
        view = View(stack.page, stack.broker.address, farm.fault_seconds)
        frames = cleanup.enter_context(closing(_frames(stack, farm, view, seconds or math.inf)))
        if console.is_terminal:
            with Live(console=console, auto_refresh=False) as live:
                for _ in frames:
                    live.update(view.render(console.width, console.height), refresh=True)
        else:
            print(f"Live page: {stack.page}   Kafka: {stack.broker.address}", flush=True)
            for new_second in frames:
                if new_second:
                    print(view.log_line(), flush=True)


def _frames(stack: Stack, farm: Farm, view: View, seconds: float) -> Generator[bool, None, None]:
    """Advance the farm and the view. Yields whether a new second has begun."""
    client = Client(kafka=stack.kafka)
    try:
        subscription = client.subscribe()
        started = time.monotonic()
        while view.seconds < seconds:
            stack.check_running()
            before, view.seconds = view.seconds, time.monotonic() - started
            for turbine, observation in farm.readings(view.seconds):
                client.send(turbine, observation)
            view.apply(subscription.poll(0))
            if new_second := int(view.seconds) > int(before):
                view.rate = stack.update_rate()
            yield new_second
            time.sleep(FRAME_SECONDS)
    finally:
        client.abandon()
