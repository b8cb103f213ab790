// The chosen keys' snapshots as charts, alarms and a table.

import { HeatMap } from "./heatmap.js";
import { HistoryChart, LineChart } from "./lines.js";
import { extent } from "./plot.js";
import { byId, element, keyName, number, numberBy, swatch, tableParts, whole } from "./text.js";

const HISTORY_POINTS = 500;
const HISTORY_KEYS = 100;
const TABLE_ROWS = 1000;

const histories = new Map(); // by model and key, the least recently shown first
let layout = { name: null, parts: [] };

// `chosen` is a list of {snapshot, colour}, all of one model.
export function showCurves(chosen) {
  byId("curves").hidden = !chosen.length;
  if (!chosen.length) return;
  const first = chosen[0].snapshot;
  const drifts = chosen.some(({ snapshot }) => snapshot.drift);
  const recent = drifts && byId("recent").checked;
  byId("recent-layer").hidden = !drifts;
  byId("recent-layer").lastChild.textContent = first.inputs.length === 1 ? " Recent curve (dashed)" : " Recent curve";
  const name = JSON.stringify([first.model, first.inputs, recent, chosen.map((c) => [c.snapshot.key, c.colour])]);
  if (name !== layout.name) {
    layout.parts.forEach((part) => part.remove());
    const build = [lineCharts, heatMaps][first.inputs.length - 1] ?? pointTables;
    layout = { name, parts: [...quantities(first).flatMap((each) => build(each, chosen, recent)), history(chosen)] };
  }
  layout.parts.forEach((part) => part.update(chosen));
  byId("alarms").replaceChildren(...chosen.filter(({ snapshot }) => snapshot.drift?.alarm).map(alarm));
  byId("facts").replaceChildren(...facts(chosen));
}

export function redraw() {
  layout.name = null;
}

// What is estimated: one quantity, or each varying coefficient.
function quantities({ coefficients, response, inputs }) {
  const over = inputs.join(", ");
  if (coefficients) {
    return coefficients.map((name, column) => ({
      title: column ? `Coefficient of ${name}` : "Intercept",
      label: column ? `${response} per ${name}` : response,
      column,
    }));
  }
  return [{ title: response ? `${response} by ${over}` : `Density of ${over}`, label: response ?? "density" }];
}

function curveOf({ snapshot, colour }, { column }) {
  const { key, points, drift } = snapshot;
  const pick = (values, wanted) => (wanted && values ? values.map((v) => (Array.isArray(v) ? v[column] : v)) : null);
  const bands = byId("bands").checked;
  return {
    key, colour, points,
    estimate: pick(snapshot.estimate, true),
    lower: pick(snapshot.lower, bands),
    upper: pick(snapshot.upper, bands),
    recent: pick(drift?.recent, byId("recent").checked),
    flagged: drift?.alarm && drift.low != null ? drift : null,
  };
}

function lineCharts(quantity, chosen) {
  const curves = (latest) => latest.map((each) => curveOf(each, quantity));
  const height = quantity.column == null ? Math.max(300, Math.min(innerHeight - 520, 620)) : 270;
  const labels = { title: quantity.title, x: chosen[0].snapshot.inputs[0], y: quantity.label, height };
  const chart = new LineChart(byId("charts"), labels, curves(chosen));
  return [{ update: (latest) => chart.show(curves(latest)), remove: () => chart.remove() }];
}

function heatMaps(quantity, chosen, recent) {
  return chosen.flatMap(({ snapshot: { key, inputs } }, place) =>
    (recent ? ["", ", recent"] : [""]).map((variant) => {
      const labels = { title: keyName(key) + variant, remark: quantity.title, inputs, height: 340 };
      const map = new HeatMap(byId("charts"), labels);
      const update = (latest) => {
        const curves = latest.map((each) => curveOf(each, quantity));
        const curve = curves[place];
        const shown = variant ? { ...curve, estimate: curve.recent ?? [], lower: null } : curve;
        map.show(shown, extent(curves.flatMap((each) => each.estimate)));
      };
      return { update, remove: () => map.remove() };
    }));
}

// Three or more inputs have no picture.
function pointTables(quantity, chosen) {
  return chosen.map(({ snapshot: { key, inputs, points: all } }, place) => {
    const table = element("table");
    const cut = all.length > TABLE_ROWS ? ` (first ${whole(TABLE_ROWS)} points)` : "";
    const heading = element("h2", {}, `${keyName(key)}: ${quantity.title}${cut}`);
    const card = element("section", { className: "card" }, heading, element("div", { className: "scroll" }, table));
    byId("charts").append(card);
    const update = (latest) => {
      const curve = curveOf(latest[place], quantity);
      const layers = ["estimate", "lower", "upper", "recent"].filter((layer) => curve[layer]);
      const rows = curve.points.slice(0, TABLE_ROWS).map((point, row) =>
        [...point, ...layers.map((layer) => curve[layer][row])].map((value) => number(value)));
      table.replaceChildren(...tableParts([...inputs, ...layers], rows));
    };
    return { update, remove: () => card.remove() };
  });
}

function history(chosen) {
  const chart = new HistoryChart(byId("history"), chosen[0].snapshot.cmse_basis, chosen);
  return { update: (latest) => chart.show(latest.map(remember)), remove: () => chart.remove() };
}

function remember({ snapshot: { model, key, n, cmse }, colour }) {
  const name = `${model}/${key}`;
  let seen = (histories.get(name) ?? []).filter(([earlier]) => earlier < n);
  if (seen.length >= HISTORY_POINTS) seen = seen.filter((_, place) => place % 2 === 0);
  if (cmse > 0) seen.push([n, cmse]);
  histories.delete(name);
  histories.set(name, seen);
  if (histories.size > HISTORY_KEYS) histories.delete(histories.keys().next().value);
  return { colour, points: seen.map(([count]) => count), estimate: seen.map(([, error]) => error) };
}

function alarm({ snapshot: { key, response, drift }, colour }) {
  const line = element("p", {}, swatch(colour), element("b", {}, `${keyName(key)} has drifted.`));
  if (drift.low == null || drift.difference == null) return line;
  const [low, high] = [drift.low, drift.high].map((end) => numberBy(end, drift.high - drift.low));
  const [size, up] = [Math.abs(drift.difference), drift.difference > 0];
  const change = response
    ? `${response} is ${number(size, 3)} ${up ? "above" : "below"} the long-run curve`
    : `the share of observations is ${number(100 * size, 2)} percentage points ${up ? "higher" : "lower"} than in the long run`;
  line.append(` Where ${drift.input} is ${low} to ${high}, ${change}, over the latest ${whole(drift.n)} observations.`);
  return line;
}

function facts(chosen) {
  const optional = (heading, read) => (chosen.some(({ snapshot }) => read(snapshot)) ? [[heading, (s) => read(s) || "–"]] : []);
  const quantile = (level) => (s) => s.quantiles && number(s.quantiles[level]);
  const columns = [
    ["Observations", (s) => whole(s.n)],
    ...optional("Set aside", (s) => s.set_aside && whole(s.set_aside)),
    ["Bandwidth", (s) => s.bandwidth.map((width) => number(width, 3)).join(" × ")],
    ["MSE", (s) => number(s.mse, 3)],
    ["CMSE", (s) => number(s.cmse, 3)],
    ...optional("Median", quantile("0.5")),
    ...optional("99%", quantile("0.99")),
    ...optional("Drift score", (s) => s.drift && (s.drift.score?.toFixed(1) ?? "–")),
  ];
  const rows = chosen.map(({ snapshot, colour }) => [
    element("span", { title: `Latest observation: ${snapshot.time ?? "unknown"}` }, swatch(colour), keyName(snapshot.key)),
    ...columns.map(([, read]) => read(snapshot)),
  ]);
  return tableParts(["Key", ...columns.map(([heading]) => heading)], rows);
}
