// Curves of one input, overlaid: each with its band or fan, its recent curve and any flagged range.

import { Chart, nearest } from "./chart.js";
import { element, keyLabel, quiet } from "./dom.js";
import { fanReadings, nameLevels, paintFan } from "./fan.js";
import { levelName, numberIn, withBand } from "./numbers.js";
import { themeColour } from "./plot.js";
import { ascending, extent, proportional, quantile, scaleFor, spanOf, widened } from "./scales.js";
import { PLAIN } from "./units.js";

const MOST_FANS = 2; // of more keys, only the one nearest to the cursor has its fan drawn
const UNMARKED = { ...PLAIN, tick: () => "" };

const linesOf = ({ estimate, recent, fan }) => [estimate, recent ?? [], ...(fan ?? []).map((level) => level.estimate)];

// The upright axis, without its range. It goes by whole curves, so that zooming does not change it.
export function valueAxis(name, curves, input, { isDensity, stretch }) {
  // On a stretched axis a density is drawn so that area is still share, at heights that mean no more.
  if (isDensity && input.scale.remark) return { name: "density (area is share)", unit: UNMARKED, scale: proportional(), isDensity };
  const range = extent(curves.flatMap(linesOf).flat());
  const sizes = stretch && !isDensity && range[0] >= 0;
  const fitting = sizes && scaleFor(range, curves.map(({ estimate }) => [0, quantile(estimate, 0.6)]));
  return { name, unit: PLAIN, scale: fitting || proportional(), isDensity };
}

export class LineChart extends Chart {
  curves = [];

  constructor(parent, heading, axes, onZoom) {
    super(parent, heading, [axes[0], { ...axes[1], range: [0, 1] }], 1, onZoom);
  }

  show(curves, [input, value]) {
    this.curves = curves;
    this.grid = ascending(curves.flatMap(({ points }) => points));
    this.drawn = value.isDensity ? curves.map((curve) => perPosition(curve, input.scale)) : curves;
    this.draw([input, { ...value, range: heights(this.drawn, input.range, value) }]);
  }

  // Up and Down go from curve to curve.
  stops(along) {
    return along === 0 ? this.grid ?? [] : ascending(this.#underCursor().filter((value) => value != null));
  }

  step(along, count) {
    const front = this.#front();
    super.step(along, count);
    if (along === 0) this.moveTo([this.cursor[0], this.#underCursor()[front]]);
  }

  paint(pen) {
    if (!this.drawn) return;
    const [front, [, top]] = [this.#front(), pen.axes[1].range];
    const inFull = ({ fan }, index) => !fan || this.drawn.length <= MOST_FANS || index === front;
    this.drawn.forEach((curve, index) => {
      const { points, lower, upper, fan, flagged, colour } = curve;
      if (flagged) pen.rectangle([[flagged.low, flagged.high], pen.axes[1].range], `${colour}16`);
      if (flagged) pen.line([flagged.low, flagged.high], [top, top], colour, { width: 6 });
      if (fan && inFull(curve, index)) paintFan(pen, curve);
      if (!fan && curve.banded) pen.area(points, lower, upper, `${colour}30`);
      if (curve.quantiles) paintQuantiles(pen, curve, index === front);
    });
    this.drawn.forEach((curve, index) => {
      const { points, estimate, recent, flagged, colour } = curve;
      pen.line(points, estimate, colour);
      if (recent && (flagged || inFull(curve, index))) pen.line(points, recent, colour, { dash: [7, 5] });
    });
    if (this.drawn[front].fan) nameLevels(pen, this.drawn[front]);
    if (this.stop(0) != null) pen.upright(this.stop(0), themeColour("quiet"), { width: 0.5 });
    this.#places().forEach((place, index) => {
      const { points, estimate, colour } = this.drawn[index];
      if (estimate[place] != null) pen.dot(points[place], estimate[place], colour);
    });
  }

  readings() {
    const [{ name, unit, range: [low, high], scale }, at, places] = [this.axes[0], this.stop(0), this.#places()];
    const span = Math.min(high - low, scale.remark ? 1 / scale.slope(at) : Infinity);
    const where = (x) => (x == null ? "" : `${name} ${unit.write(x, span)}`);
    // A key that lacks the cursor's point says where it was read.
    const labels = this.curves.map((curve, index) => {
      const own = curve.points[places[index]];
      return [keyLabel(curve), quiet(own == null || own === at ? "" : ` at ${where(own)}`)];
    });
    const heading = element("span", { className: "at" }, where(at));
    if (this.curves[0].fan) return [heading, fanReadings(labels, this.curves, places)];
    return [heading, ...this.curves.map((curve, index) => element("span", {}, ...labels[index], ...reading(curve, places[index])))];
  }

  // Of each curve's point nearest to the cursor; -1 beyond its ends.
  #places() {
    const at = this.stop(0);
    return this.curves.map(({ points }) => (points[0] <= at && at <= points.at(-1) ? nearest(points, at) : -1));
  }

  #underCursor() {
    return this.#places().map((place, index) => this.drawn[index].estimate[place]);
  }

  // The index of the curve nearest to the cursor.
  #front() {
    const { to } = this.axes[1].scale;
    if (this.cursor?.[1] == null) return 0;
    return Math.max(nearest(this.#underCursor().map((value) => to(value ?? Infinity)), to(this.cursor[1])), 0);
  }
}

function reading({ estimate, lower, upper, recent }, place) {
  if (estimate[place] == null) return [quiet(" no data")];
  const span = spanOf(estimate);
  const [value, band] = withBand(estimate[place], lower[place], upper[place], span);
  const lately = recent?.[place] == null ? "" : `, recent ${numberIn(recent[place], span)}`;
  return [" ", element("b", {}, value), quiet(`${band && ` (${band})`}${lately}`)];
}

function perPosition(curve, scale) {
  const scaled = (values) => values?.map((value, place) => value && value / scale.slope(curve.points[place]));
  return { ...curve, ...Object.fromEntries(["estimate", "lower", "upper", "recent"].map((layer) => [layer, scaled(curve[layer])])) };
}

// Every line stays in view. Bands flare where data is thin, and may leave rather than flatten the lines.
function heights(curves, [low, high], { scale, isDensity }) {
  const visible = (points, values) => values
    .filter((_, place) => (points[place + 1] ?? points[place]) >= low && (points[place - 1] ?? points[place]) <= high)
    .map((value) => scale.to(value ?? NaN));
  const lines = extent(curves.flatMap((curve) => linesOf(curve).flatMap((values) => visible(curve.points, values))));
  const bands = curves.filter(({ banded, fan }) => banded && !fan).map(({ points, lower, upper }) => [visible(points, lower), visible(points, upper)]);
  const typical = quantile(bands.flatMap(([lower, upper]) => upper.map((value, place) => value - lower[place])), 0.5) ?? 0;
  const room = Math.max((lines[1] - lines[0]) / 4, typical);
  const all = extent([...lines, ...bands.flat(2)]);
  const [start, end] = widened([Math.max(all[0], lines[0] - room), Math.min(all[1], lines[1] + room)], 0.06);
  return [isDensity ? 0 : start, end].map(scale.from);
}

// The key in front has its quantiles named, and the others a mark for each on the axis.
function paintQuantiles(pen, { quantiles, colour }, inFront) {
  const [[low, high], [bottom, top]] = pen.axes.map(({ range }) => range);
  for (const [level, x] of quantiles.filter(([, value]) => low <= value && value <= high)) {
    pen.line([x, x], [bottom, bottom + (top - bottom) / 30], colour);
    if (!inFront) continue;
    pen.upright(x, `${colour}90`, { width: 1, dash: [2, 3] });
    [0, 1, 2].some((drop) => pen.label(levelName(level), x, top, colour, { drop }));
  }
}
