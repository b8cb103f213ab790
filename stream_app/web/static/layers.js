// What a snapshot has to draw.
//
// A curve is {key, colour, points, estimate, lower, upper, banded, recent, flagged, fan, quantiles}.

import { percent } from "./numbers.js";
import { ascending } from "./scales.js";

const MEDIAN = 0.5;

const byLevel = (values) => Object.entries(values ?? {}).map(([level, value]) => [Number(level), value]).sort(([a], [b]) => a - b);
export const quantilesOf = ({ quantiles }) => byLevel(quantiles).filter(([, value]) => value != null);

// Of a quantile regression; other models have none.
export function levelsOf({ quantile_curves: curves }) {
  return curves ? ascending([MEDIAN, ...Object.keys(curves).map(Number)]) : [];
}

// What is estimated: one quantity, or each varying coefficient. `level` is a number, or "fan".
export function quantities({ coefficients, response, inputs }, level) {
  if (coefficients) {
    return coefficients.map((name, column) => ({
      title: column ? `Coefficient of ${name}` : "Intercept",
      label: column ? `${response} per ${name}` : response,
      column,
    }));
  }
  const over = inputs.join(", ");
  if (!response) return [{ title: `Density of ${over}`, label: "density" }];
  const part = { fan: "Quantiles of ", [MEDIAN]: "Median of " }[level] ?? (level ? `${percent(level)} quantile of ` : "");
  return [{ title: `${part}${response} by ${over}`, label: response, level }];
}

export function curveOf(snapshot, colour, { column, level }, choice) {
  const { key, drift } = snapshot;
  // Points that a model was given may be in any order.
  const order = [...snapshot.points.keys()];
  if (snapshot.inputs.length === 1) order.sort((a, b) => snapshot.points[a] - snapshot.points[b]);
  const pick = (values) => order.map((place) => (column == null ? values?.[place] : values?.[place]?.[column]) ?? null);

  function atLevel(wanted) {
    const name = Object.keys(snapshot.quantile_curves ?? {}).find((each) => Number(each) === wanted);
    const layer = (levels, median) => pick(name ? levels[name] : wanted === MEDIAN ? median : null);
    const estimate = layer(snapshot.quantile_curves, snapshot.estimate);
    const opened = (ends, end) => ends.map((value, place) => (estimate[place] == null ? null : value ?? end));
    const lower = opened(layer(snapshot.quantile_lower, snapshot.lower), -Infinity);
    return { level: wanted, estimate, lower, upper: opened(layer(snapshot.quantile_upper, snapshot.upper), Infinity) };
  }

  const plain = { estimate: pick(snapshot.estimate), lower: pick(snapshot.lower), upper: pick(snapshot.upper) };
  const moved = drift?.alarm && drift.low != null && (column ?? 0) === (drift.coefficient ?? 0);
  return {
    key,
    colour,
    points: order.map((place) => snapshot.points[place]),
    ...(level ? atLevel(level === "fan" ? MEDIAN : level) : plain),
    banded: choice.bands,
    recent: drift && choice.recent && hasRecent(level) ? pick(drift.recent) : null,
    flagged: moved ? drift : null,
    fan: level === "fan" ? levelsOf(snapshot).map(atLevel) : null,
    quantiles: quantilesOf(snapshot),
  };
}

// The recent curve of a quantile regression is its median's.
export const hasRecent = (level) => !level || level === "fan" || level === MEDIAN;
