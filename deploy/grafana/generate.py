"""The Grafana dashboards. `python deploy/grafana/generate.py` rewrites their JSON files."""

import json
import warnings
from pathlib import Path
from typing import Any

# The SDK deprecates the classic dashboard schema, which is the one that every Grafana reads.
with warnings.catch_warnings(action="ignore", category=DeprecationWarning):
    from grafana_foundation_sdk.builders import (
        common,
        dashboard,
        prometheus,
        stat,
        table,
        timeseries,
        trend,
    )
    from grafana_foundation_sdk.cog.builder import Builder
    from grafana_foundation_sdk.cog.encoder import JSONEncoder
    from grafana_foundation_sdk.models import common as kinds
    from grafana_foundation_sdk.models import dashboard as model
    from grafana_foundation_sdk.models.prometheus import PromQueryFormat

FOLDER = Path(__file__).parent / "dashboards"
PROMETHEUS = kinds.DataSourceRef(type_val="prometheus", uid="${prometheus}")
WORKERS = kinds.DataSourceRef(type_val="yesoreyeram-infinity-datasource", uid="${workers}")

JOB = 'job="$job"'
MODELS = f'{JOB}, model=~"$model"'
KEY = f'{JOB}, model="$model", key="$key"'
KEY_LINK = (
    "/d/livecurve-key?${prometheus:queryparam}&${job:queryparam}"
    "&var-model=${__data.fields.model:percentencode}&var-key=${__data.fields.key:percentencode}"
)
NO_DRIFT = "No model with drift = true"
UNLISTED = "Not among the keys with metrics"


def overview() -> dashboard.Dashboard:
    def rate(counter: str, by: str, where: str = JOB) -> str:
        return f"sum by ({by}) (rate(livecurve_{counter}{{{where}}}[$__rate_interval]))"

    checkpoints = rate("checkpoint_seconds_bucket", "le")
    recovery = "sum by (instance) (livecurve_recovery_seconds_{}{{" + JOB + "}})"
    mean = f"livecurve_mean_cmse{{{MODELS}}}"
    rows = {
        "Now": [
            figure("Workers ready", f"sum(livecurve_ready{{{JOB}}})"),
            figure("Updates a second", f"sum(livecurve_updates_per_second{{{MODELS}}})"),
            figure("Curves", f"sum(livecurve_keys{{{MODELS}}})"),
            figure("Drifting", f"sum(livecurve_drift_alarms{{{MODELS}}})", red_from=1),
            figure("Lag", f"sum(livecurve_consumer_lag_records{{{JOB}}})", red_from=100_000),
            figure(
                "Oldest unpublished change",
                f"max(livecurve_oldest_unpublished_seconds{{{JOB}}})",
                red_from=300,
            ).unit("s"),
        ],
        "Estimates": [
            graph("Update rate", {"{{model}}": rate("observations_total", "model", MODELS)}, "cps"),
            logarithmic(
                graph(
                    "CMSE over all keys",
                    {
                        "{{model}}, mean": (
                            f"sum by (model) ({mean} * livecurve_keys)"
                            f" / sum by (model) (livecurve_keys and {mean})"
                        ),
                        "{{model}}, worst": f"max by (model) (livecurve_max_cmse{{{MODELS}}})",
                    },
                )
            ),
            ranking("Most drifted keys", "drift", "Drift score").no_value(NO_DRIFT),
            ranking("Keys with the largest CMSE", "cmse", "CMSE"),
        ],
        "Input": [
            graph(
                "Lag in records",
                {"{{partition}}": f"max by (partition) (livecurve_consumer_lag_records{{{JOB}}})"},
            ).span(8),
            graph("Dead letters", {"{{reason}}": rate("dead_letters_total", "reason")}, "cps").span(
                8
            ),
            graph(
                "Skipped rows",
                {
                    "{{model}}: {{reason}} {{field}}": rate(
                        "skipped_rows_total", "model, reason, field", MODELS
                    )
                },
                "cps",
            )
            .span(8)
            .no_value("None skipped"),
            graph(
                "Stalls",
                {"{{cause}}": f"max by (cause) (livecurve_stalled_seconds{{{JOB}}})"},
                "s",
            ).span(8),
            graph(
                "Rows set aside, by value",
                {
                    "{{model}}: {{field}} = {{value}}": (
                        f"sum by (model, field, value) (livecurve_set_aside_value{{{MODELS}}})"
                    )
                },
            )
            .span(16)
            .no_value("None set aside"),
        ],
        "Checkpoints and recovery": [
            graph(
                "Checkpoint time",
                {
                    "median": f"histogram_quantile(0.5, {checkpoints})",
                    "99%": f"histogram_quantile(0.99, {checkpoints})",
                },
                "s",
            ).span(8),
            graph(
                "Checkpoints",
                {
                    "done": rate("checkpoint_seconds_count", "job"),
                    "failed": rate("checkpoint_failures_total", "job"),
                },
                "cps",
            ).span(8),
            graph(
                "Oldest unpublished change, by worker",
                {"{{instance}}": f"livecurve_oldest_unpublished_seconds{{{JOB}}}"},
                "s",
            ).span(8),
            graph("Shards", {"{{instance}} {{state}}": f"livecurve_shards{{{JOB}}}"}).span(8),
            graph(
                "Mean recovery time of a shard",
                {"{{instance}}": f"{recovery.format('sum')} / {recovery.format('count')}"},
                "s",
            ).span(8),
            graph(
                "Memory",
                {
                    "{{instance}}": f"process_resident_memory_bytes{{{JOB}}}",
                    "{{instance}}, waiting rows": f"livecurve_pending_bytes{{{JOB}}}",
                },
                "bytes",
            ).span(8),
        ],
    }
    models = labels("model", f"livecurve_keys{{{JOB}}}").multi(True).include_all(True)
    everything = model.VariableOption(text="All", value="$__all")
    return assemble("overview", [models.all_value(".*").current(everything)], rows)


def one_key() -> dashboard.Dashboard:
    def of_key(gauge: str, by: str = "key") -> str:
        return f"max by ({by}) (livecurve_{gauge}{{{KEY}}})"

    errors = {
        "CMSE, {{basis}}": of_key("cmse", "basis"),
        "MSE, {{basis}}": of_key("mse", "basis"),
    }
    rows = {
        "Curve": [curve()],
        "Over time": [
            logarithmic(graph("CMSE and MSE", errors)).no_value(UNLISTED),
            graph("Observations", {"n": of_key("key_observations")}).no_value(UNLISTED),
            graph("Drift", {"score": of_key("drift"), "alarm": of_key("drift_alarm")})
            .description("The score is -log10 of the chance of such a change on a steady stream.")
            .no_value(NO_DRIFT),
            graph("Quantiles", {"{{quantile}}": of_key("quantile", "quantile")}).no_value(
                "Only for a density of one input"
            ),
        ],
    }
    rows["Keys with metrics"] = [
        ranking("Keys with the most observations", "key_observations", "Observations").span(24)
    ]
    variables = [
        dashboard.DatasourceVariable("workers").label("API").type(WORKERS.type_val),
        labels("model", f"livecurve_keys{{{JOB}}}"),
        # Whenever Grafana reloads a list, it drops a choice that is not on it. Most keys have no
        # metrics, so no list has them all.
        dashboard.TextBoxVariable("key").description("Any key, with metrics or without."),
        dashboard.TextBoxVariable("coefficient")
        .default_value("0")
        .current(model.VariableOption(text="0", value="0"))
        .description("For a varying-coefficient model; 0 is the intercept."),
    ]
    return assemble("key", variables, rows)


class Rows(Builder[Any]):
    """A query of the Infinity data source, for which the SDK has no builder."""

    def build(self) -> dict[str, Any]:
        # As parameters, which the data source encodes, so a key may hold any character.
        parameters = [{"key": name, "value": f"${{{name}}}"} for name in ("key", "coefficient")]
        columns = ("x", "fan_lower", "fan_upper", "estimate", "lower", "upper", "recent")
        return {
            "refId": "A",
            "type": "json",
            "source": "url",
            "parser": "backend",
            "format": "table",
            "url": "/api/models/${model}/rows",
            "url_options": {"method": "GET", "params": parameters},
            "root_selector": "rows",
            "columns": [{"selector": name, "text": name, "type": "number"} for name in columns],
        }


def curve() -> trend.Panel:
    def style(colour: str, **custom: Any) -> list[model.DynamicConfigValue]:
        values = {f"custom.{name}": value for name, value in custom.items()}
        values["color"] = {"mode": "fixed", "fixedColor": colour}
        return [model.DynamicConfigValue(name, value) for name, value in values.items()]

    return (
        trend.Panel()
        .title("The curve, with its 95% band")
        .description(
            "For models of one input. A quantile regression shows its median, inside a fan from its"
            " lowest level to its highest. The live page draws two inputs as heat maps."
        )
        .datasource(WORKERS)
        .with_target(Rows())
        .x_field("x")
        .span(24)
        .height(13)
        .show_points(kinds.VisibilityMode.NEVER)
        .legend(legend())
        .tooltip(common.VizTooltipOptions().mode(kinds.TooltipDisplayMode.MULTI))
        .override_by_name("fan_lower", style("light-blue", lineWidth=1))
        .override_by_name(
            "fan_upper", style("light-blue", lineWidth=1, fillBelowTo="fan_lower", fillOpacity=12)
        )
        .override_by_name("estimate", style("blue", lineWidth=2))
        .override_by_name("lower", style("blue", lineWidth=0))
        .override_by_name("upper", style("blue", lineWidth=0, fillBelowTo="lower", fillOpacity=20))
        .override_by_name(
            "recent", style("orange", lineWidth=2, lineStyle={"fill": "dash", "dash": [8, 6]})
        )
    )


def figure(title: str, expression: str, red_from: float | None = None) -> stat.Panel:
    steps = [model.Threshold(color="text")]
    if red_from is not None:
        steps.append(model.Threshold(value=red_from, color="red"))
    return (
        stat.Panel()
        .title(title)
        .datasource(PROMETHEUS)
        .with_target(prometheus.Dataquery().ref_id("A").expr(expression).instant())
        .reduce_options(common.ReduceDataOptions().calcs(["lastNotNull"]))
        .thresholds(dashboard.ThresholdsConfig().mode(model.ThresholdsMode.ABSOLUTE).steps(steps))
        .color_mode(kinds.BigValueColorMode.VALUE)
        .unit("short")
        .span(4)
        .height(4)
    )


def graph(title: str, expressions: dict[str, str], unit: str = "none") -> timeseries.Panel:
    """`expressions` are by legend."""
    targets = [
        prometheus.Dataquery().ref_id(chr(ord("A") + place)).expr(query).legend_format(name).range()
        for place, (name, query) in enumerate(expressions.items())
    ]
    panel = timeseries.Panel().title(title).datasource(PROMETHEUS).targets(list(targets))
    return panel.unit(unit).legend(legend()).span(12).height(8)


def logarithmic(panel: timeseries.Panel) -> timeseries.Panel:
    scale = common.ScaleDistributionConfig().type(kinds.ScaleDistribution.LOG).log(10)
    return panel.scale_distribution(scale)


def legend() -> common.VizLegendOptions:
    options = common.VizLegendOptions().show_legend(True)
    return options.display_mode(kinds.LegendDisplayMode.LIST).placement(
        kinds.LegendPlacement.BOTTOM
    )


def ranking(title: str, gauge: str, heading: str) -> table.Panel:
    top = f"topk(20, max by (model, key) (livecurve_{gauge}{{{MODELS}}}))"
    columns = {"excludeByName": {"Time": True}, "renameByName": {"Value": heading}}
    link = model.DynamicConfigValue("links", [{"title": "Show this curve", "url": KEY_LINK}])
    order = {"sort": [{"field": heading, "desc": True}]}
    return (
        table.Panel()
        .title(title)
        .datasource(PROMETHEUS)
        .with_target(
            prometheus.Dataquery().ref_id("A").expr(top).instant().format(PromQueryFormat.TABLE)
        )
        .with_transformation(model.DataTransformerConfig(id_val="organize", options=columns))
        .with_transformation(model.DataTransformerConfig(id_val="sortBy", options=order))
        .override_by_name("key", [link])
        .span(12)
        .height(8)
    )


def labels(label: str, series: str) -> dashboard.QueryVariable:
    return (
        dashboard.QueryVariable(label)
        .datasource(PROMETHEUS)
        .query(f"label_values({series}, {label})")
        .refresh(model.VariableRefresh.ON_TIME_RANGE_CHANGED)
        .sort(model.VariableSort.ALPHABETICAL_ASC)
    )


def assemble(name: str, variables: list[Any], rows: dict[str, list[Any]]) -> dashboard.Dashboard:
    others = dashboard.DashboardLink("livecurve").type(model.DashboardLinkType.DASHBOARDS)
    board = (
        dashboard.Dashboard(f"livecurve: {name}")
        .uid(f"livecurve-{name}")
        .tags(["livecurve"])
        .refresh("5s")
        .time("now-30m", "now")
        .tooltip(model.DashboardCursorSync.CROSSHAIR)
        .link(others.tags(["livecurve"]).keep_time(True))
        .with_variable(dashboard.DatasourceVariable("prometheus").type(PROMETHEUS.type_val))
        .with_variable(labels("job", "livecurve_ready"))
    )
    for variable in variables:
        board.with_variable(variable)
    numbers = iter(range(1, 1000))
    for title, panels in rows.items():
        board.with_row(dashboard.Row(title).id(next(numbers)))
        for panel in panels:
            board.with_panel(panel.id(next(numbers)))
    return board


def files() -> dict[str, str]:
    boards = {"overview.json": overview(), "key.json": one_key()}
    return {
        name: json.dumps(board.build(), cls=JSONEncoder, indent=2, sort_keys=True) + "\n"
        for name, board in boards.items()
    }


if __name__ == "__main__":
    for file_name, text in files().items():
        (FOLDER / file_name).write_text(text)
