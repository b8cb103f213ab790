// The list of keys, a page at a time. Rows are kept between polls, so no click or focus is lost.

import { MOST_KEYS } from "./address.js";
import { byId, element, fill, keyName, quiet } from "./dom.js";
import { number, whole } from "./numbers.js";

const PAGE_SIZE = 50;
const COUNT = { heading: "Observations", write: ({ n }) => whole(n) };
const VALUES = {
  cmse: { heading: "CMSE", write: ({ cmse }) => number(cmse, 3) },
  drift: { heading: "Drift score", write: ({ drift }) => drift?.toFixed(1) ?? "–" },
};

export class KeyList {
  #pages = [""]; // the `after` of each page so far
  #next = null;
  #filter;
  #shown;
  #chosen = [];

  // `pick` is given the keys that the user wants, and `turned` is told of another page.
  constructor(pick, turned) {
    this.pick = pick;
    const turn = (pages) => {
      [this.#pages, this.#next] = [pages, null];
      turned();
    };
    byId("next").onclick = () => this.#next && turn([...this.#pages, this.#next]);
    byId("previous").onclick = () => this.#pages.length > 1 && turn(this.#pages.slice(0, -1));
  }

  query({ model, search, order }) {
    const filter = JSON.stringify([model, search, order]);
    if (filter !== this.#filter) [this.#filter, this.#pages, this.#next] = [filter, [""], null];
    return { search, order, limit: PAGE_SIZE, after: this.#pages.at(-1) };
  }

  // Without a page, the list is empty and says nothing of how many keys there are.
  show(page, order) {
    const [list, value, shown] = [byId("keys"), VALUES[order] ?? COUNT, this.#filter + this.#pages.at(-1)];
    const { keys = [], total, next = null, missing_shards: missing } = page ?? {};
    const known = new Map([...list.children].map((row) => [row.key, row]));
    const rows = keys.map((entry) => {
      const row = known.get(entry.key) ?? this.#row(entry.key);
      const [, , badge, figure] = row.children;
      badge.hidden = !entry.alarm;
      fill(figure, value.write(entry));
      return row;
    });
    arrange(list, rows);
    if (shown !== this.#shown) list.scrollTop = 0;
    [this.#shown, this.#next] = [shown, next];

    const before = (this.#pages.length - 1) * PAGE_SIZE;
    const none = missing?.length === 0 ? "No keys" : "";
    fill(byId("count"), keys.length ? `${whole(before + 1)}–${whole(before + keys.length)} of ${whole(total)}` : none);
    fill(byId("value"), value.heading);
    byId("next").disabled = !next;
    byId("previous").disabled = !before;
  }

  tick(colours) {
    this.#chosen = [...colours.keys()];
    for (const { key, firstChild: box } of byId("keys").children) {
      box.checked = colours.has(key);
      box.disabled = !box.checked && colours.size === MOST_KEYS;
      box.style.accentColor = colours.get(key) ?? "";
    }
  }

  #row(key) {
    const name = keyName(key);
    const toggle = ({ target }) => {
      const others = this.#chosen.filter((other) => other !== key);
      this.pick(target.checked ? [...others, key] : others);
    };
    return element("li", { key },
      element("input", { type: "checkbox", ariaLabel: `Overlay ${name}`, onchange: toggle }),
      element("button", { onclick: () => this.pick([key]) }, name),
      element("span", { className: "badge" }, "drift"),
      quiet());
  }
}

// An element that is moved loses the focus, so the others move around the one that has it. If its
// key has left the page, the focus goes to the list.
function arrange(list, rows) {
  const focused = [...list.children].find((row) => row.contains(document.activeElement));
  if (focused && !rows.includes(focused)) list.focus({ preventScroll: true });
  [...list.children].filter((row) => !rows.includes(row)).forEach((row) => row.remove());
  rows.forEach((row, place) => {
    if (row !== focused) {
      if (list.children[place] !== row) list.insertBefore(row, list.children[place] ?? null);
    } else {
      while (list.children[place] !== row) list.append(list.children[place]);
    }
  });
}
