// Drawing on a chart's canvas in the units of its axes. A null in a list of values is a gap.

import { FONT, themeColour } from "./plot.js";
import { shareOf } from "./scales.js";

const FAR = 100; // in chart sizes: where an infinite value is drawn

// The stretches of consecutive places at which `holds` is true.
function runs(points, holds) {
  const found = [];
  points.forEach((_, place) => {
    if (!holds(place)) return;
    if (found.at(-1)?.at(-1) === place - 1) found.at(-1).push(place);
    else found.push([place]);
  });
  return found;
}

export class Pen {
  // Runs `paint`, confined to the area between the axes.
  static within({ ctx: context, bbox: box }, axes, paint) {
    context.save();
    context.beginPath();
    context.rect(box.left, box.top, box.width, box.height);
    context.clip();
    paint(Object.assign(new Pen(), { context, box, axes }));
    context.restore();
  }

  // In the canvas's pixels.
  place(...values) {
    const [across, up] = values.map((value, along) => Math.min(Math.max(shareOf(this.axes[along], value), -FAR), FAR));
    return [this.box.left + across * this.box.width, this.box.top + (1 - up) * this.box.height];
  }

  line(points, values, colour, { width = 2, dash = [] } = {}) {
    const { context } = this;
    for (const run of runs(points, (place) => values[place] != null)) {
      if (run.length === 1) this.dot(points[run[0]], values[run[0]], colour, 1.5 * width);
      context.beginPath();
      run.forEach((place) => context.lineTo(...this.place(points[place], values[place])));
      Object.assign(context, { strokeStyle: colour, lineWidth: width * devicePixelRatio, lineJoin: "round" });
      context.setLineDash(dash.map((length) => length * devicePixelRatio));
      context.stroke();
    }
  }

  upright(x, colour, style) {
    this.line([x, x], this.axes[1].range, colour, style);
  }

  area(points, lower, upper, colour) {
    const { context } = this;
    context.fillStyle = colour;
    for (const run of runs(points, (place) => lower[place] != null && upper[place] != null)) {
      context.beginPath();
      run.forEach((place) => context.lineTo(...this.place(points[place], lower[place])));
      run.reverse().forEach((place) => context.lineTo(...this.place(points[place], upper[place])));
      context.fill();
    }
  }

  dot(x, y, colour, radius = 4) {
    this.context.beginPath();
    this.context.arc(...this.place(x, y), radius * devicePixelRatio, 0, 2 * Math.PI);
    this.context.fillStyle = colour;
    this.context.fill();
  }

  // Filled, or outlined if it is given a `width`. Edges fall on whole pixels, so neighbours meet.
  rectangle([[x0, x1], [y0, y1]], colour, width) {
    const [left, top, right, bottom] = [...this.place(x0, y1), ...this.place(x1, y0)].map(Math.round);
    const { context } = this;
    context[width ? "strokeStyle" : "fillStyle"] = colour;
    if (width) context.lineWidth = width * devicePixelRatio;
    context[width ? "strokeRect" : "fillRect"](left, top, Math.max(right - left, 1), bottom - top);
  }

  // On a point, or beside it and `drop` lines down. Returns false if it would cover an earlier label.
  label(text, x, y, colour, { centred = false, drop = 0 }) {
    const { context, box } = this;
    const size = 12 * devicePixelRatio;
    context.font = `600 ${size}px ${FONT}`;
    const [[across, down], { width }] = [this.place(x, y), context.measureText(text)];
    const [gap, last] = [size / 3, box.left + box.width - width];
    const beside = across + gap < last ? across + gap : across - gap - width;
    const left = centred ? Math.max(Math.min(across - width / 2, last), box.left) : beside;
    const base = Math.max(down + gap, box.top + size) + 1.2 * size * drop;
    const covers = (other) => Math.abs(other.base - base) < size && left < other.left + other.width && other.left < left + width;
    if ((this.labels ??= []).some(covers)) return false;
    this.labels.push({ left, base, width });
    context.setLineDash([]);
    Object.assign(context, { textAlign: "left", textBaseline: "alphabetic", fillStyle: colour });
    Object.assign(context, { strokeStyle: themeColour("card"), lineWidth: size / 3 });
    context.strokeText(text, left, base);
    context.fillText(text, left, base);
    return true;
  }
}
