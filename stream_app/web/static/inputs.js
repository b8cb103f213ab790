// The axis of each input, shared by all charts of a model, and the points at which to draw along it.
//
// An axis is {name, unit, scale, whole, range}: `range` is the part of `whole` that is in view.

import { ascending, extent, proportional, quantile, roundest, scaleFor, valueAt, widened } from "./scales.js";
import { unitOf } from "./units.js";

const LINE_POINTS = 200;
const MAP_POINTS = 31; // along each input: the API takes a thousand points

const coordinates = ({ points }, input) => points.map((point) => point[input] ?? point);

// Each coordinate's cell reaches half-way to its neighbours.
export function cells(values) {
  const sorted = ascending(values);
  return new Map(sorted.map((value, place) => {
    const [before, after] = [value - sorted[place - 1], sorted[place + 1] - value];
    const [alone] = widened([value, value], 0);
    return [value, [value - (before || after || value - alone) / 2, value + (after || before || value - alone) / 2]];
  }));
}

// Where the middle half of the observations lie. Only a density says; other grids follow their data.
function body(snapshot, input) {
  const own = coordinates(snapshot, input);
  if (snapshot.response) return [quantile(own, 0.25), quantile(own, 0.75)];
  const grids = snapshot.inputs.map((_, each) => cells(coordinates(snapshot, each)));
  const masses = new Map([...grids[input].keys()].map((value) => [value, 0]));
  snapshot.points.forEach((point, place) => {
    const sides = [point].flat().map((value, each) => grids[each].get(value));
    const mass = sides.reduce((product, [from, to]) => product * (to - from), snapshot.estimate[place] ?? 0);
    masses.set(own[place], masses.get(own[place]) + mass);
  });
  const total = [...masses.values()].reduce((sum, mass) => sum + mass, 0);
  return [0.25, 0.75].map((level) => {
    let left = level * total;
    for (const [value, mass] of masses) {
      const [from, to] = grids[input].get(value);
      if (left < mass) return from + ((to - from) * left) / mass;
      left -= mass;
    }
    return NaN;
  });
}

export function inputAxes(snapshots, settings, { zoom, stretch }) {
  return snapshots[0].inputs.map((name, input) => {
    const own = ascending(snapshots.flatMap((snapshot) => coordinates(snapshot, input)));
    const whole = own.length === 1 ? widened(extent(own), 0) : extent(own);
    const unit = unitOf(name, whole, settings);
    const fitting = unit.kind === "number" && scaleFor(whole, snapshots.map((snapshot) => body(snapshot, input)));
    const scale = (stretch && fitting) || proportional(unit.perSecond);
    return { name, unit, scale, whole, own, range: zoom[input] ?? whole, zoomed: Boolean(zoom[input]) };
  });
}

// The points to ask the worker for, or null where the snapshots' own will do. Lines share theirs, so
// that every reading is an estimate at the very point named, and none is interpolated.
export function finerPoints(snapshots, axes) {
  // The other methods keep sums at fixed points, and can themselves only interpolate between them.
  if (snapshots.some(({ method }) => method !== "auto")) return null;
  const rescaled = axes.some(({ zoomed, scale }) => zoomed || scale.remark);
  if (axes.length === 2 && rescaled) {
    const [across, up] = axes.map((axis) => wholeNumbers(axis, MAP_POINTS) ?? evenly(axis, MAP_POINTS));
    return across.flatMap((x) => up.map((y) => [x, y]));
  }
  const [axis] = axes;
  if (axes.length > 1 || (!rescaled && snapshots.every(({ points }) => points.length === axis.own.length))) return null;
  const own = inView(axis);
  const thinned = own.filter((_, place) => place % Math.ceil(own.length / LINE_POINTS) === 0 || place === own.length - 1);
  return wholeNumbers(axis, LINE_POINTS) ?? ascending([...thinned, ...(rescaled ? evenly(axis, LINE_POINTS) : [])]);
}

const inView = ({ own, range: [low, high] }) => own.filter((value) => low <= value && value <= high);

// Nothing lies between the values of a count.
function wholeNumbers(axis, most) {
  const own = inView(axis);
  const dense = own.length > 1 && own.length <= most && own.at(-1) - own[0] < 2 * own.length;
  return dense && own.every(Number.isInteger) ? own : null;
}

function evenly(axis, count) {
  const near = (place) => valueAt(axis, Math.min(Math.max(place / (count - 1), 0), 1));
  return Array.from({ length: count }, (_, place) => roundest(near(place - 0.05), near(place + 0.05)));
}
