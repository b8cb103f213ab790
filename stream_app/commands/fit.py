"""`livecurve fit`."""

import sys
import tomllib
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Option

from stream_app.commands import options
from stream_app.errors import UserError
from stream_app.kinds import Kind

if TYPE_CHECKING:
    from stream_app.config import ModelSettings


def _column(help: str) -> Any:
    return Option(metavar="COLUMN", help=help)


def fit(
    file: options.File,
    x: Annotated[list[str] | None, _column("The input; repeat it for several.")] = None,
    y: Annotated[str | None, _column("The response. Without it: the density of x.")] = None,
    u: Annotated[list[str] | None, _column("What the coefficients of x vary with.")] = None,
    by: Annotated[list[str] | None, _column("Fit a curve for each value of this.")] = None,
    quantiles: Annotated[
        list[str] | None,
        Option(metavar="LEVELS", help="Such as 0.05,0.5,0.95. With --y: a curve for each."),
    ] = None,
    estimator: Annotated[
        Kind | None,
        Option(metavar="NAME", help="Follows from the columns, or nearest-neighbor."),
    ] = None,
    settings: Annotated[
        list[str] | None,
        Option("--set", metavar="NAME=VALUE", help="Any model setting, such as degree=1."),
    ] = None,
    config: options.Config = None,
    names: Annotated[
        list[str] | None,
        Option("--model", metavar="NAME", help="Fit only this model of --config."),
    ] = None,
    missing: Annotated[
        list[float] | None, Option(metavar="NUMBER", help="A number that means no value.")
    ] = None,
    as_json: options.Json = False,
    plot: Annotated[
        Path | None, Option(metavar="FILE", help="Draw the curves to a PNG, SVG or PDF file.")
    ] = None,
    file_format: options.FileFormat = None,
    separator: options.Separator = None,
    decimal: options.DecimalMark = None,
    date_format: options.DateFormat = None,
    encoding: options.Encoding = None,
) -> None:
    """Fit curves to a file, with no broker.

    \b
    livecurve fit turbines.csv --x wind --y power --by turbine --plot curves.png
    livecurve fit requests.jsonl --x latency
    livecurve fit requests.jsonl --x load --y latency --quantiles 0.5,0.99
    """
    from stream_app.commands.fit_report import Report
    from stream_app.display.compiling import announce_compiling
    from stream_app.display.reading import reading_progress
    from stream_app.engine import Plan, check_models
    from stream_app.files import ReadOptions, fitting, open_table

    announce_compiling()
    flags = {"x": x, "y": y, "u": u, "estimator": estimator}
    flags = {name: value for name, value in flags.items() if value}
    extra, levels = dict(map(_parse_setting, settings or ())), _parse_levels(quantiles or [])
    if (levels or "quantiles" in extra) and y and not u:
        flags.setdefault("estimator", "quantile-regression")
    models = _with_levels(_models(config, names, flags, by, missing, extra), levels)
    plan = Plan.of(check_models(models))

    reading = ReadOptions(file_format, separator, decimal, date_format, encoding)
    with open_table(file, plan.fields, reading) as table:
        if not x and not config:
            table.require("x", "Name the columns with --x and --y. Without them, fit")
        if names:
            fitting.require_fields(table, models)
        unfed = fitting.models_not_fed(table, models)
        plan = Plan.of([model for model in plan.models if model.name not in unfed])
        _check_for_a_file([model.settings for model in plan.models], plot)
        fits = [fitting.FileCurves(model, keep_sample=bool(plot)) for model in plan.models]
        with reading_progress(table, "Fitting") as advance:
            rows = 0
            for size in fitting.run_fits(table, plan, fits):
                advance(rows := rows + size)

    report = Report(table, fits, rows, [*unfed.values()] if config else [])
    report.require_curves()
    if plot:
        report.save_plot(plot)  # first, as a reader such as `head` may end the run early
    if as_json:
        report.print_json(sys.stdout.buffer)
    else:
        report.print_summary()


def _models(
    config: Path | None,
    names: list[str] | None,
    flags: dict[str, Any],
    by: list[str] | None,
    missing: list[float] | None,
    extra: dict[str, Any],
) -> "list[ModelSettings]":
    """The one model that the flags describe, or else the configured ones with these names."""
    from stream_app.config import load_settings, model_settings
    from stream_app.config.settings import SHARED
    from stream_app.files.table import list_fields

    settings = load_settings(config)
    if flags:
        if names:
            raise UserError("--model chooses from --config, and --x describes a model; give one.")
        if "x" not in flags:
            raise UserError(f"--{next(iter(flags))} needs --x, the input column.")
        implied = "regression" if "y" in flags else "density"
        kind = flags.get("estimator", "varying-coefficient" if "u" in flags else implied)
        shared = {name: getattr(settings, name) for name in SHARED}
        tables = [{"name": kind, "estimator": kind, **shared, **flags}]
    else:
        known = [model.name for model in settings.model]
        for name in sorted(set(names or ()) - set(known)):
            whose = config or "without --config, fit"
            raise UserError(f"--model {name}: {whose} has the models {list_fields(known, name)}")
        tables = [model.definition for model in settings.model if model.name in (names or known)]
    for table in tables:
        # A file's rows have no record key: --by stands in for it, as --key does for `send`.
        if by and table.get("key") is None:
            table["key"] = by
        table["missing"] = [*table.get("missing", ()), *(missing or ())]
    return [model_settings(**table | extra) for table in tables]


def _check_for_a_file(models: "list[ModelSettings]", plot: Path | None) -> None:
    for model in models:
        if model.forgets_by_time and not model.time:
            raise UserError(
                f'model "{model.name}" forgets by time, which a file\'s rows do not carry. '
                "Name the column with --set time=COLUMN."
            )
    if plot:
        from stream_app.display.plot import check_plot

        check_plot(plot, max(len(model.arguments[0]) for model in models))


def _with_levels(models: "list[ModelSettings]", levels: list[float]) -> "list[ModelSettings]":
    if not levels:
        return models
    if not any(model.has_quantiles for model in models):
        raise UserError("--quantiles needs a quantile-regression, or a density of one input.")
    change = {"quantiles": levels}
    return [model.model_copy(update=change) if model.has_quantiles else model for model in models]


def _parse_levels(texts: list[str]) -> list[float]:
    levels = []
    for text in texts:
        try:
            found = [float(part) for part in text.strip("[]").split(",")]
        except ValueError:
            found = []
        if not found or not all(0 < level < 1 for level in found):
            raise UserError(f"--quantiles {text}: give levels between 0 and 1, such as 0.5,0.99.")
        levels += found
    return levels


def _parse_setting(assignment: str) -> tuple[str, Any]:
    """The value is TOML, as in the configuration; a bare word is text."""
    name, equals, value = assignment.partition("=")
    if not equals:
        raise UserError(f"--set {assignment}: write NAME=VALUE, such as --set degree=1.")
    try:
        return name.strip(), tomllib.loads(f"value = {value}")["value"]
    except tomllib.TOMLDecodeError as error:
        if value.lstrip().startswith(("[", "{")):
            raise UserError(f"--set {assignment}: the value is not TOML ({error}).") from None
        return name.strip(), value.strip()
