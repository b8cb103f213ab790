// The chosen keys as charts, and the switches above them.
//
// A part is {name, make, show}. Its chart is kept, with its cursor and focus, while its name stays.

import { byId, element, fill, keyName, table } from "./dom.js";
import { HeatMap, colourAxis } from "./heatmap.js";
import { HistoryChart } from "./history.js";
import { inputAxes } from "./inputs.js";
import { curveOf, hasRecent, levelsOf, quantities } from "./layers.js";
import { LineChart, valueAxis } from "./lines.js";
import { levelName, whole, withBand } from "./numbers.js";
import { spanOf } from "./scales.js";

const TABLE_ROWS = 1000;

let charts = new Map(); // by the name of their part

// `chosen` lists {key, colour, snapshot, drawn}, all of one model. Returns the axes of its inputs.
export function showCurves(chosen, settings, choice, onZoom) {
  if (!chosen.length) return arrange([]);
  const snapshots = chosen.map(({ snapshot }) => snapshot);
  const [first] = snapshots;
  const axes = inputAxes(snapshots, settings, choice);
  const levels = [...(first.inputs.length === 1 && first.quantile_curves ? ["fan"] : []), ...levelsOf(first)];
  const level = [choice.level, "fan", "0.5"].map((wanted) => levels.find((each) => String(each) === wanted)).find(Boolean);
  const build = [lineCharts, heatMaps][axes.length - 1] ?? pointTables;
  const parts = quantities(first, level).flatMap((quantity) => {
    const curves = (source) => chosen.map((each) => curveOf(each[source], each.colour, quantity, choice));
    return build({ quantity, curves: curves("drawn"), wholes: curves("snapshot"), axes, first, choice, onZoom });
  });
  const history = {
    name: [first.model, first.cmse_basis, chosen.map(({ colour }) => colour)],
    make: () => new HistoryChart(byId("history"), chosen),
    show: (chart) => chart.show(chosen),
  };
  arrange([...parts, history]);
  showSwitches(choice, levels, level, chosen.length, {
    bands: axes.length === 1 && level !== "fan",
    recent: snapshots.some(({ drift }) => drift) && hasRecent(level),
    stretch: !choice.stretch || parts.some(({ stretched }) => stretched),
  });
  return axes;
}

function arrange(parts) {
  const names = parts.map(({ name }) => JSON.stringify(name));
  // From the first part that differs, the charts are made anew, so they stay in order.
  const differs = [...charts.keys()].findIndex((name, place) => name !== names[place]);
  const kept = [...charts.values()];
  if (differs >= 0) kept.splice(differs).forEach((chart) => chart.remove());
  charts = new Map(parts.map(({ make }, place) => [names[place], kept[place] ?? make()]));
  parts.forEach(({ show }, place) => show(charts.get(names[place])));
}

function showSwitches(choice, levels, level, keys, applies) {
  for (const [name, shown] of Object.entries(applies)) {
    byId(name).checked = choice[name];
    byId(name).parentNode.hidden = !shown;
  }
  byId("level").parentNode.hidden = !level;
  fill(byId("level"), ...levels.map((each) => new Option(each === "fan" ? "all, as a fan" : levelName(each), each)));
  if (byId("level").value !== String(level)) byId("level").value = level;
  byId("fan-term").hidden = level !== "fan";
  byId("fans-hint").hidden = level !== "fan" || keys < 3;
}

const described = (axes) => axes.map(({ name, unit, scale }) => [name, unit.kind, unit.perSecond, unit.zone, scale.remark]);
const fullHeight = () => Math.max(300, Math.min(innerHeight - 440, 0.8 * innerWidth, 620));
const anyStretched = (axes) => axes.some(({ scale }) => scale.remark);

function lineCharts({ quantity, curves, wholes, axes: [input], first, choice, onZoom }) {
  const axes = [input, valueAxis(quantity.label, wholes, input, { isDensity: !first.response, stretch: choice.stretch })];
  const height = quantity.column == null ? fullHeight() : 270;
  return [{
    name: [first.model, quantity.title, described(axes)],
    stretched: anyStretched(axes),
    make: () => new LineChart(byId("charts"), { title: quantity.title, height }, axes, onZoom),
    show: (chart) => chart.show(curves, axes),
  }];
}

function heatMaps({ quantity, curves, axes, first, choice, onZoom }) {
  const colours = colourAxis(curves, axes, choice.stretch);
  const height = curves.length === 1 ? fullHeight() : 320;
  const part = (curve, variant) => ({
    name: [first.model, quantity.title, curve.key, variant, curves.length === 1, described(axes)],
    stretched: anyStretched([...axes, colours]),
    make: () => new HeatMap(byId("charts"), { title: keyName(curve.key) + variant, remark: quantity.title, height }, axes, onZoom),
    show: (chart) => chart.show(curve, axes, colours),
  });
  const lately = (curve) => part({ ...curve, estimate: curve.recent, lower: null, upper: null }, ", recent");
  return curves.flatMap((curve) => [part(curve, ""), ...(curve.recent ? [lately(curve)] : [])]);
}

// Three or more inputs have no picture.
function pointTables({ quantity, curves, axes, first }) {
  return curves.map(({ key, points, estimate, lower, upper, recent }) => ({
    name: [first.model, quantity.title, key],
    make: () => byId("charts").appendChild(element("section", { className: "card" })),
    show(card) {
      const span = spanOf(estimate);
      const known = [...points.keys()].filter((place) => estimate[place] != null);
      const rows = known.slice(0, TABLE_ROWS).map((place) => [
        ...axes.map(({ unit, whole: [low, high] }, input) => unit.write(points[place][input], high - low)),
        ...withBand(estimate[place], lower[place], upper[place], span),
        ...(recent ? withBand(recent[place], null, null, span).slice(0, 1) : []),
      ]);
      const headings = [...first.inputs, quantity.label, "95% band", ...(recent ? ["recent"] : [])];
      const cut = known.length > TABLE_ROWS ? ` (first ${whole(TABLE_ROWS)} points)` : "";
      const heading = element("h2", {}, `${keyName(key)}: ${quantity.title}${cut}`);
      fill(card, heading, element("div", { className: "scroll" }, table(headings, rows)));
    },
  }));
}
