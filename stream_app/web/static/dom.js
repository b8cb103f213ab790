// Making and updating elements. Keys and field names only ever become text nodes.

export const byId = (id) => document.getElementById(id);

export function element(tag, properties = {}, ...children) {
  const made = Object.assign(document.createElement(tag), properties);
  made.append(...children);
  return made;
}

export const quiet = (...children) => element("span", { className: "quiet" }, ...children);
export const keyName = (key) => (key === "" ? "(no key)" : key);

export function keyLabel({ key, colour }) {
  const swatch = element("span", { className: "swatch" });
  swatch.style.background = colour;
  return element("span", { className: "key" }, swatch, keyName(key));
}

export function table(headings, rows) {
  const line = (tag, cells) => element("tr", {}, ...cells.map((cell) => element(tag, {}, ...[cell].flat())));
  const body = element("tbody", {}, ...rows.map((row) => line("td", row)));
  return element("table", {}, element("thead", {}, line("th", headings)), body);
}

// Like `replaceChildren`, but only what differs is touched, so that focus and selected text stay.
export function fill(parent, ...children) {
  const wanted = [...element("div", {}, ...children).childNodes];
  wanted.forEach((node, place) => {
    const old = parent.childNodes[place];
    if (!old) {
      parent.append(node);
    } else if (old instanceof Text && node instanceof Text) {
      if (old.data !== node.data && !endsSelection(old)) old.data = node.data;
    } else if (old.cloneNode().isEqualNode(node.cloneNode())) {
      old.onclick = node.onclick;
      fill(old, ...node.childNodes);
    } else {
      old.replaceWith(node);
    }
  });
  while (parent.childNodes.length > wanted.length) parent.lastChild.remove();
}

function endsSelection(node) {
  const { isCollapsed, anchorNode, focusNode } = getSelection();
  return !isCollapsed && (node === anchorNode || node === focusNode);
}
