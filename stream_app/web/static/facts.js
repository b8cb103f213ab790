// The chosen keys in words and figures: their alarms, and a table.

import { byId, element, fill, keyLabel, keyName, table } from "./dom.js";
import { quantilesOf } from "./layers.js";
import { levelName, number, whole } from "./numbers.js";
import { ascending, spanOf } from "./scales.js";
import { moment } from "./units.js";

export function showFacts(chosen, axes, settings, untick) {
  fill(byId("alarms"), ...chosen.filter(({ snapshot }) => snapshot.drift?.alarm).map((each) => alarm(each, axes)));
  fill(byId("facts"), ...(chosen.length ? [facts(chosen, axes, settings, untick)] : []));
  byId("drift-term").hidden = !chosen.some(({ snapshot }) => snapshot.drift);
}

function alarm(chosen, axes) {
  const { drift } = chosen.snapshot;
  const opening = element("b", {}, keyLabel(chosen), " has drifted.");
  if (drift.low == null || drift.difference == null) return element("p", {}, opening);
  const { unit } = axes.find(({ name }) => name === drift.input);
  const [low, high] = [drift.low, drift.high].map((end) => unit.write(end, drift.high - drift.low));
  const range = low === high ? low : `${low} to ${high}`;
  const rest = ` Where ${drift.input} is ${range}, ${change(chosen.snapshot)}, over the latest ${whole(drift.n)} observations.`;
  return element("p", {}, opening, rest);
}

function change({ response, coefficients, drift: { difference, coefficient } }) {
  const [size, direction] = [Math.abs(difference), difference > 0 ? "higher" : "lower"];
  if (!response) return `the share of observations is ${number(100 * size, 2)} percentage points ${direction} than in the long run`;
  if (coefficient) {
    const name = coefficients[coefficient];
    return `the coefficient of ${name} is ${direction} than in the long run, by ${number(size, 3)} of ${response} per standard deviation of ${name}`;
  }
  return `${coefficients ? "the intercept" : response} is ${number(size, 3)} ${difference > 0 ? "above" : "below"} the long-run curve`;
}

function facts(chosen, axes, { timezone = "UTC" }, untick) {
  const optional = (heading, read) => (chosen.some(({ snapshot }) => read(snapshot)) ? [[heading, (s) => read(s) || "–"]] : []);
  const levels = ascending(chosen.flatMap(({ snapshot }) => quantilesOf(snapshot).map(([level]) => level)));
  const quantile = (level) => (snapshot) => {
    const known = new Map(quantilesOf(snapshot));
    return known.has(level) ? axes[0].unit.write(known.get(level), spanOf([...known.values()])) : "–";
  };
  const columns = [
    ["Observations", (s) => whole(s.n)],
    ...optional("Set aside", (s) => s.set_aside && whole(s.set_aside)),
    ...levels.map((level) => [levelName(level), quantile(level)]),
    ...optional("Drift score", (s) => s.drift && (s.drift.score?.toFixed(1) ?? "–")),
    ["Bandwidth", (s) => s.bandwidth.map((width, input) => bandwidth(width, axes[input]?.unit)).join(" × ")],
    ["MSE", (s) => number(s.mse, 3)],
    ["CMSE", (s) => number(s.cmse, 3)],
    ...optional(`Latest (${timezone})`, (s) => s.time && moment(Date.parse(s.time) / 1000, timezone)),
  ];
  const rows = chosen.map((each) => {
    const remove = { className: "remove", ariaLabel: `Remove ${keyName(each.key)}`, onclick: () => untick(each.key) };
    return [[keyLabel(each), element("button", remove)], ...columns.map(([, read]) => read(each.snapshot))];
  });
  return table(["Key", ...columns.map(([heading]) => heading)], rows);
}

function bandwidth(width, unit) {
  if (width == null || !unit?.perSecond) return number(width, 3);
  const seconds = width / unit.perSecond;
  const [size, name] = [[86400, "days"], [3600, "h"], [60, "min"]].find(([each]) => seconds >= each) ?? [1, "s"];
  return `${number(seconds / size, 3)} ${name}`;
}
