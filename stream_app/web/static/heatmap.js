// One curve of two inputs. A point with no estimate stays blank.

import { Chart } from "./chart.js";
import { element, quiet } from "./dom.js";
import { cells } from "./inputs.js";
import { numberIn, withBand } from "./numbers.js";
import { themeColour } from "./plot.js";
import { extent, proportional, quantile, roundest, scaleFor, shareOf, valueAt } from "./scales.js";

// Lightness rises steadily, so the scale reads the same without colour vision.
const RAMP = [[38, 24, 92], [48, 84, 150], [32, 144, 152], [110, 198, 110], [250, 232, 96]];
const FAINTEST = 1e-4; // of the highest value: what is less need not be told from zero

function shade(share) {
  const position = Math.min(Math.max(share || 0, 0), 1) * (RAMP.length - 1);
  const step = Math.min(Math.floor(position), RAMP.length - 2);
  return `rgb(${RAMP[step].map((from, part) => Math.round(from + (RAMP[step + 1][part] - from) * (position - step)))})`;
}

// The axis of colour, which the maps of one quantity share.
export function colourAxis(curves, axes, stretch) {
  const inView = (point) => axes.every(({ range: [low, high] }, input) => low <= point[input] && point[input] <= high);
  const visible = (points, values) => (values ?? []).filter((_, place) => inView(points[place]));
  const values = curves.flatMap(({ points, estimate, recent }) => [...visible(points, estimate), ...visible(points, recent)]);
  const range = extent(values);
  const start = quantile(values, 0.25);
  const body = [start, Math.max(quantile(values, 0.75), start + 8 * FAINTEST * (range[1] - range[0]))];
  return { range, scale: stretch ? scaleFor(range, [body]) : proportional() };
}

export class HeatMap extends Chart {
  edges = [new Map(), new Map()];

  constructor(parent, heading, axes, onZoom) {
    super(parent, heading, axes, 2, onZoom);
  }

  show(curve, axes, colours) {
    Object.assign(this, { curve, colours });
    this.edges = [0, 1].map((input) => cells(curve.points.map((point) => point[input])));
    this.draw(axes);
  }

  stops(input) {
    return [...this.edges[input].keys()];
  }

  paint(pen) {
    if (!this.curve) return;
    const { points, estimate, flagged } = this.curve;
    points.forEach((point, place) => {
      if (estimate[place] != null) pen.rectangle(this.#cell(point), shade(shareOf(this.colours, estimate[place])));
    });
    if (flagged) {
      const sides = this.axes.map(({ name, range }) => (name === flagged.input ? [flagged.low, flagged.high] : range));
      pen.rectangle(sides, themeColour("alarm"), 3);
    }
    const point = points[this.#place()];
    if (point) [["#000", 3], ["#fff", 1]].forEach((style) => pen.rectangle(this.#cell(point), ...style));
  }

  readings() {
    const [{ points, estimate, lower, upper }, place] = [this.curve, this.#place()];
    if (place < 0) return [this.#legend(), quiet("Point to read a value, and drag to zoom.")];
    const [low, high] = this.colours.range;
    const [value, band] = withBand(estimate[place], lower?.[place], upper?.[place], high - low);
    const where = this.#cell(points[place]).map(([from, to], input) => {
      const { name, unit } = this.axes[input];
      return `${name} ${unit.write(points[place][input], 30 * (to - from))}`;
    });
    const found = estimate[place] == null ? [quiet("no data")] : [element("b", {}, value), quiet(band && ` (${band})`)];
    return [this.#legend(), element("span", { className: "at" }, where.join(", ")), element("span", {}, ...found)];
  }

  #legend() {
    const { range: [low, high], scale } = this.colours;
    const ramp = element("div", { className: "ramp" });
    ramp.style.background = `linear-gradient(to right, ${RAMP.map((colour) => `rgb(${colour})`)})`;
    const middle = roundest(valueAt(this.colours, 0.49), valueAt(this.colours, 0.51));
    const negligible = (value) => Math.abs(value) < FAINTEST ** 2 * (high - low);
    const marks = [low, middle, high].map((value) => numberIn(negligible(value) ? 0 : value, high - low));
    if (scale.remark) marks[1] += ` (${scale.remark})`;
    return element("div", { className: "legend" }, ramp, ...marks.map((mark) => quiet(mark)));
  }

  #cell(point) {
    return point.map((coordinate, input) => this.edges[input].get(coordinate));
  }

  #place() {
    if (!this.cursor) return -1;
    const [x, y] = [this.stop(0), this.stop(1)];
    return this.curve.points.findIndex((point) => point[0] === x && point[1] === y);
  }
}
