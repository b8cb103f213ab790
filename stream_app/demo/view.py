"""What the demo shows: one turbine's curve beside the truth, and every turbine's errors."""

from rich.console import Group, RenderableType
from rich.table import Table
from rich.text import Text

from stream_app.demo import farm
from stream_app.display import text
from stream_app.display.board import Board
from stream_app.display.tables import plain_table
from stream_app.display.text import figure, floats

_TRUTH = farm.true_power(farm.WIND_SPEEDS)
_LINES_BESIDE_THE_CHART = 17


class View(Board):
    def __init__(self, page: str, broker: str, fault_seconds: float) -> None:
        super().__init__()
        self._page, self._broker, self._fault_seconds = page, broker, fault_seconds
        self.seconds = 0.0
        self.rate: float | None = None

    def render(self, width: int, height: int) -> RenderableType:
        size = min(max(width - 12, 20), 66), min(max(height - _LINES_BESIDE_THE_CHART, 4), 14)
        return Group(
            Text.assemble("Live page: ", (self._page, "bold"), f"   Kafka: {self._broker}"),
            Text(f"{self.seconds:.0f} s, {figure(self.rate)} updates a second. Ctrl-C stops it."),
            "",
            Text.assemble(
                f"{farm.FAULTY}, kW against wind in m/s: ",
                ("estimate", "cyan"),
                " and ",
                ("truth", "bright_black"),
            ),
            *self._chart(*size),
            self._table(width),
            self._news(),
        )

    def log_line(self) -> str:
        """The same in one line, for output that is not a terminal."""
        automatic = self.models.get(farm.AUTOMATIC, {}).values()
        healthy = farm.TURBINES[0]
        first, paper = (self.models.get(m, {}).get(healthy) for m in (farm.AUTOMATIC, farm.PAPER))
        line = f"{self.seconds:4.0f} s  {figure(self.rate):>5} updates/s"
        if first and paper:
            line += (
                f"  {healthy} {text.sparkline(first, 12)} n={first.n:<6}"
                f" CMSE {figure(first.cmse)} (paper {figure(paper.cmse)})"
            )
        alarms = [f"{s.key} has drifted: {d}" for s in automatic if (d := text.describe_drift(s))]
        return "  ".join([line, *alarms])

    def _chart(self, width: int, height: int) -> list[Text]:
        snapshot = self.models.get(farm.AUTOMATIC, {}).get(farm.FAULTY)
        estimate = floats(snapshot.estimate) if snapshot else _TRUTH * float("nan")
        span = (0.0, float(farm.RATED_KILOWATTS))
        truth, found = (
            text.chart(farm.WIND_SPEEDS, curve, width, height, span) for curve in (_TRUTH, estimate)
        )
        return [
            Text.assemble(
                *(
                    (b, "bright_black") if a == text.BLANK else (a, "cyan")
                    for a, b in zip(*pair, strict=True)
                )
            )
            for pair in zip(found, truth, strict=True)
        ]

    def _table(self, width: int) -> Table:
        errors = ("n", "MSE", "CMSE", "paper: MSE", "CMSE")
        table = plain_table("turbine", "automatic curve", right=errors)
        for turbine in farm.TURBINES:
            automatic = self.models.get(farm.AUTOMATIC, {}).get(turbine)
            paper = self.models.get(farm.PAPER, {}).get(turbine)
            if not (automatic and paper):
                table.add_row(turbine, Text("waiting", "dim"))
                continue
            table.add_row(
                turbine,
                Text(text.sparkline(automatic, min(max(width - 56, 15), 24)), "cyan"),
                f"{automatic.n:,}",
                *map(figure, (automatic.mse, automatic.cmse, paper.mse, paper.cmse)),
                style="red" if text.describe_drift(automatic) else None,
            )
        return table

    def _news(self) -> Text:
        limit = figure(farm.FAULTY_SHARE * farm.RATED_KILOWATTS)
        tense = (
            "At {:.0f} s, {} will be"
            if self.seconds < self._fault_seconds
            else "Since {:.0f} s, {} is"
        )
        news = Text(f"\n{tense.format(self._fault_seconds, farm.FAULTY)} held to {limit} kW.")
        for snapshot in self.models.get(farm.AUTOMATIC, {}).values():
            if drift := text.describe_drift(snapshot):
                news.append(f"\n{snapshot.key} has drifted: {drift}", "bold red")
        return news
