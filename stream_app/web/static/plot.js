// What all charts share: a card with a title, a uPlot that fills it, and a line of readings.

import { element, numberBy, quiet } from "./text.js";

export const themeColour = (name) => getComputedStyle(document.body).getPropertyValue(`--${name}`);

export function axis(label, more = {}) {
  const line = { stroke: () => themeColour("line"), width: 1 };
  return {
    label,
    stroke: () => themeColour("quiet"),
    grid: line,
    ticks: { ...line, size: 4 },
    font: "12px system-ui, sans-serif",
    labelFont: "13px system-ui, sans-serif",
    labelSize: 22,
    values: (plot, ticks, index, space, step) => ticks.map((tick) => numberBy(tick, step)),
    ...more,
  };
}

export const upright = {
  size: 28,
  space: (plot, index, low, high) => Math.max(80, 30 + 8 * numberBy(high, high - low).length),
};

export const sideways = {
  size: (plot, labels) => 18 + 7 * Math.max(2, ...(labels ?? []).map((label) => label.length)),
};

export function extent(values) {
  let [low, high] = [Infinity, -Infinity];
  for (const value of values) {
    if (value != null) [low, high] = [Math.min(low, value), Math.max(high, value)];
  }
  return low <= high ? [low, high] : [0, 1];
}

export function widened([low, high], share) {
  const margin = (high - low) * share || Math.abs(low) * 0.1 || 1;
  return [low - margin, high + margin];
}

// Runs `paint` on the plot's canvas, confined to the area between the axes.
export function inside(plot, paint) {
  const { ctx, bbox } = plot;
  ctx.save();
  ctx.beginPath();
  ctx.rect(bbox.left, bbox.top, bbox.width, bbox.height);
  ctx.clip();
  paint(ctx, (x) => plot.valToPos(x, "x", true), (y) => plot.valToPos(y, "y", true));
  ctx.restore();
}

export class Card {
  constructor(parent, title, remark, height, options) {
    this.readout = element("div", { className: "readout" });
    const frame = element("div");
    const heading = element("h2", {}, title, quiet(remark));
    this.card = element("section", { className: "card" }, heading, frame, this.readout);
    parent.append(this.card);
    const size = () => ({ width: Math.max(frame.clientWidth, 100), height });
    const settings = { ...size(), legend: { show: false }, padding: [10, 18, 0, 0], ...options };
    this.plot = new uPlot(settings, options.series.map(() => []), frame);
    this.observer = new ResizeObserver(() => this.plot.setSize(size()));
    this.observer.observe(frame);
  }

  remove() {
    this.observer.disconnect();
    this.plot.destroy();
    this.card.remove();
  }
}
