// One curve of two inputs. A point with no estimate stays blank.

import { Card, axis, extent, inside, sideways, themeColour, upright, widened } from "./plot.js";
import { element, number, numberBy, quiet } from "./text.js";

// Lightness rises steadily, so the scale reads the same without colour vision.
const RAMP = [[38, 24, 92], [48, 84, 150], [32, 144, 152], [110, 198, 110], [250, 232, 96]];

function shade(share) {
  const position = Math.min(Math.max(share || 0, 0), 1) * (RAMP.length - 1);
  const step = Math.min(Math.floor(position), RAMP.length - 2);
  return `rgb(${RAMP[step].map((from, part) => Math.round(from + (RAMP[step + 1][part] - from) * (position - step)))})`;
}

// Each coordinate's cell reaches half-way to its neighbours.
function cells(coordinates) {
  const sorted = [...new Set(coordinates)].sort((a, b) => a - b);
  return new Map(sorted.map((value, place) => {
    const [before, after] = [value - sorted[place - 1], sorted[place + 1] - value];
    const [alone] = widened([value, value], 0);
    return [value, [value - (before || after || value - alone) / 2, value + (after || before || value - alone) / 2]];
  }));
}

export class HeatMap {
  constructor(parent, { title, remark, inputs, height }) {
    this.inputs = inputs;
    this.curve = { points: [] };
    this.edges = [new Map(), new Map()];
    this.limits = [0, 1];
    const range = (input) => () => extent([...this.edges[input].values()].flat());
    this.card = new Card(parent, title, remark, height, {
      series: [{}, { paths: () => null, points: { show: false } }],
      scales: { x: { time: false, range: range(0) }, y: { range: range(1) } },
      axes: [axis(inputs[0], upright), axis(inputs[1], sideways)],
      cursor: { drag: { x: false }, points: { show: false } },
      hooks: { draw: [(plot) => this.paint(plot)], setCursor: [(plot) => this.read(plot)] },
    });
  }

  // `limits` are the ends of the colour scale, which maps of one quantity share.
  show(curve, limits) {
    Object.assign(this, { curve, limits });
    this.edges = [0, 1].map((input) => cells(curve.points.map((point) => point[input])));
    this.card.plot.setData(this.edges.map((edges) => extent([...edges.values()].flat())));
    this.read(this.card.plot);
  }

  cell(point) {
    return point.map((coordinate, input) => this.edges[input].get(coordinate));
  }

  paint(plot) {
    const [{ points, estimate, flagged }, [low, high]] = [this.curve, this.limits];
    inside(plot, (context, left, top) => {
      const box = ([[x0, x1], [y0, y1]]) => {
        const [x, y] = [Math.round(left(x0)), Math.round(top(y1))];
        return [x, y, Math.round(left(x1)) - x, Math.round(top(y0)) - y];
      };
      points.forEach((point, place) => {
        if (estimate[place] == null) return;
        context.fillStyle = shade((estimate[place] - low) / (high - low));
        context.fillRect(...box(this.cell(point)));
      });
      if (flagged) {
        const sides = [plot.scales.x, plot.scales.y].map((scale, input) =>
          this.inputs[input] === flagged.input ? [flagged.low, flagged.high] : [scale.min, scale.max]);
        context.strokeStyle = themeColour("alarm");
        context.lineWidth = 3 * devicePixelRatio;
        context.strokeRect(...box(sides));
      }
    });
  }

  read(plot) {
    const { points, estimate, lower, upper } = this.curve;
    const at = [plot.posToVal(plot.cursor.left, "x"), plot.posToVal(plot.cursor.top, "y")];
    const under = (point) => this.cell(point).every(([from, to], input) => from <= at[input] && at[input] <= to);
    const place = plot.cursor.left < 0 ? -1 : points.findIndex(under);
    const ramp = element("span", { className: "ramp" });
    ramp.style.background = `linear-gradient(to right, ${RAMP.map((colour) => `rgb(${colour})`)})`;
    const parts = [quiet(number(this.limits[0], 3), ramp, number(this.limits[1], 3))];
    if (estimate?.[place] != null) {
      const where = this.cell(points[place]).map(([from, to], input) => numberBy(points[place][input], 10 * (to - from)));
      const band = lower ? ` ${number(lower[place])} to ${number(upper[place])}` : "";
      parts.push(element("span", {}, element("b", {}, number(estimate[place])), quiet(`${band} at (${where.join("; ")})`)));
    }
    this.card?.readout.replaceChildren(...parts);
  }

  remove() {
    this.card.remove();
  }
}
