// Mouse, touch and keyboard on a chart, as calls to its `point`, `step`, `zoom`, `magnify` and `reset`.
//
// A place is [across, up], as shares of the area between the axes.

import { element } from "./dom.js";

const LEAST_DRAG = 8; // pixels
const ARROWS = { ArrowLeft: [0, -1], ArrowRight: [0, 1], ArrowDown: [1, -1], ArrowUp: [1, 1] };
const ALL = [0, 1];

// A drag selects along the first `inputs` directions.
export function followPointers(area, chart, inputs) {
  const pointers = new Map(); // where each went down, and where it is
  const box = element("div", { className: "selection", hidden: true });
  area.append(box);

  const placeOf = ({ clientX, clientY }) => {
    const { left, bottom, width, height } = area.getBoundingClientRect();
    return [(clientX - left) / width, (bottom - clientY) / height].map((share) => Math.min(Math.max(share, 0), 1));
  };
  const pixels = (share, along) => Math.abs(share) * [area.clientWidth, area.clientHeight][along];
  const dragged = ({ from, to }) => [0, 1].map((along) => {
    const moved = along < inputs && pixels(to[along] - from[along], along) >= LEAST_DRAG;
    return moved ? [Math.min(from[along], to[along]), Math.max(from[along], to[along])] : ALL;
  });
  // What was under each finger stays under it.
  const pinched = (a, b) => [0, 1].map((along) => {
    const [before, after] = [b.from[along] - a.from[along], b.to[along] - a.to[along]];
    if (along >= inputs || before * after <= 0 || pixels(before, along) < 2 * LEAST_DRAG) return ALL;
    const start = a.from[along] - (a.to[along] * before) / after;
    return [start, start + before / after];
  });
  const selected = () => {
    const [first, second] = pointers.values();
    const ranges = first && (second ? pinched(first, second) : dragged(first));
    return ranges?.some((range) => range !== ALL) ? ranges : null;
  };
  const outline = () => {
    const ranges = selected();
    box.hidden = !ranges;
    if (!ranges) return;
    const [[left, right], [bottom, top]] = ranges;
    box.style.inset = [1 - top, 1 - right, bottom, left].map((share) => `${100 * Math.max(share, 0)}%`).join(" ");
  };

  area.onpointerdown = (event) => {
    if (event.button) return;
    area.setPointerCapture(event.pointerId);
    pointers.set(event.pointerId, { from: placeOf(event), to: placeOf(event) });
    chart.point(placeOf(event));
  };
  area.onpointermove = (event) => {
    if (pointers.has(event.pointerId)) pointers.get(event.pointerId).to = placeOf(event);
    chart.point(placeOf(event));
    outline();
  };
  area.onpointerup = area.onpointercancel = ({ type }) => {
    const ranges = type === "pointerup" && selected();
    pointers.clear();
    outline();
    if (ranges) chart.zoom(ranges);
  };
  area.ondblclick = () => chart.reset();
}

export function followKeys(area, chart) {
  const actions = { "+": () => chart.magnify(2), "=": () => chart.magnify(2), "-": () => chart.magnify(0.5), 0: () => chart.reset() };
  area.onkeydown = (event) => {
    const { key, shiftKey } = event;
    if (event.ctrlKey || event.metaKey || event.altKey) return;
    if (key in ARROWS) chart.step(ARROWS[key][0], ARROWS[key][1] * (shiftKey ? 10 : 1));
    else if (key === "Home" || key === "End") chart.step(0, key === "Home" ? -Infinity : Infinity);
    else if (key in actions) actions[key]();
    else return;
    event.preventDefault();
  };
}
