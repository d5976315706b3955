// @ts-check
// The boxes, labels and wires of one open item.

/** @type {Layout} */
const EMPTY_LAYOUT = { size: [1, 1], boxes: [], labels: [], wires: [] };

class Drawing {
  /** @param {number} holder */
  constructor(holder) {
    const view = data.views[holder];
    this.holder = holder;
    this.layout = view ? data.layouts[view.layout] : EMPTY_LAYOUT;
    /** The items among the boxes. The ports follow them. */
    this.ids = childrenOf[holder] ?? [];
    const ports = (view?.ports ?? []).map((port, at) => portBox(port, this.ids.length + at));
    this.boxes = [...this.ids.map(itemBox), ...ports];
    this.boxes.forEach((box, index) => place(box, this.layout.boxes[index]));
    this.wires = (view?.wires ?? []).map((signals, index) =>
      wire(this.layout.wires[index].slice(2), signals),
    );
    const labels = (view?.labels ?? []).map((text, index) =>
      label(data.texts[text], this.layout.labels[index]),
    );

    const [width, height] = this.layout.size;
    const sheet = shape("svg", { width, height });
    sheet.append(...this.wires);
    byId("world").replaceChildren(sheet, ...labels, ...this.boxes);
  }

  /** Where to look first: at the middle of the first screen, but never far from the first wire. */
  startX() {
    const ends = this.layout.wires.map(([, , x, y]) => ({ x, y })).sort((a, b) => a.y - b.y);
    if (!ends.length) return 0;
    const xs = ends.filter(({ y }) => y < ends[0].y + 800).map(({ x }) => x);
    const middle = (Math.min(...xs) + Math.max(...xs)) / 2;
    return Math.min(Math.max(middle, xs[0] - 300), xs[0] + 300);
  }

  /** @param {number} id */
  rectOf(id) {
    return this.layout.boxes[this.ids.indexOf(id)];
  }

  /** Outline an item's box and its wires, or none. @param {number | undefined} id */
  highlight(id) {
    this.highlightBox(id === undefined ? -1 : this.ids.indexOf(id));
  }

  /** @param {number} chosen Among the boxes. */
  highlightBox(chosen) {
    this.boxes.forEach((box, index) => box.classList.toggle("selected", index === chosen));
    this.wires.forEach((path, index) => {
      const isTouching = this.layout.wires[index].slice(0, 2).includes(chosen);
      path.classList.toggle("selected", isTouching);
      if (isTouching) path.parentNode?.append(path);
    });
  }

  /**
   * The nearest item in a direction. One that a wire leads to counts as nearer.
   * @param {number} id @param {number} dx @param {number} dy
   */
  neighbour(id, dx, dy) {
    const from = this.ids.indexOf(id);
    const [x, y, width] = this.layout.boxes[from];
    const wired = this.layout.wires.map((points) => points.slice(0, 2)).filter((ends) => ends.includes(from));
    const distances = this.ids.map((_, index) => {
      const [left, top, otherWidth] = this.layout.boxes[index];
      const [across, down] = [left + otherWidth / 2 - x - width / 2, top - y];
      if (across * dx + down * dy <= 0) return Infinity;
      if (dx) return Math.abs(across) + 4 * Math.abs(down);
      return Math.hypot(across, down) / (wired.flat().includes(index) ? 10 : 1);
    });
    const least = Math.min(...distances);
    return least === Infinity ? id : this.ids[distances.indexOf(least)];
  }
}

/** @param {HTMLElement} target @param {Rect} rect */
function place(target, [x, y, width, height]) {
  Object.assign(target.style, { left: `${x}px`, top: `${y}px`, width: `${width}px`, height: `${height}px` });
}

/** @param {Face} face @param {() => void} action */
function faceBox([style, title, caption, rows], action) {
  const head = element(
    "span",
    "head",
    element("span", "title", title),
    caption && element("span", "caption", caption),
  );
  const lines = rows.map(([key, text]) =>
    element("span", "row", element("span", "key", key), element("span", "", text)),
  );
  const box = button(`box ${style}`, action, head, rows.length > 0 && element("span", "rows", ...lines));
  box.tabIndex = -1;
  return box;
}

/** @param {number} id */
function itemBox(id) {
  const { mark, marks = [] } = data.items[id];
  const { style, title, caption, rows } = faceOf(id);
  const box = faceBox([style, title, caption, rows], () => activate(id));
  box.title = nameOf(id);
  if (mark) box.classList.add(mark);
  const shown = marks.filter((other) => other !== "warning" || !marks.includes("error"));
  box.append(element("span", "badges", ...shown.map(badge)));
  if (marks.includes("error") && !style.startsWith("group")) box.classList.add("error");
  return box;
}

/** @param {View["ports"][0]} port @param {number} index Among the boxes. */
function portBox([face, ...farEnds], index) {
  const box = faceBox(data.faces[face], () => followPort(index));
  box.title = farEnds.length === 1 ? `Go to ${nameOf(farEnds[0])}` : `Leads to ${farEnds.length} places`;
  return box;
}

/** @param {string} text @param {Rect} rect */
function label(text, rect) {
  const made = element("div", "label", text);
  made.title = text;
  place(made, rect);
  return made;
}

/** Straight where two points share an x, and else an S-curve. @param {number[]} points @param {number[]} signals */
function wire(points, signals) {
  let course = `M${points[0]} ${points[1]}`;
  for (let at = 2; at < points.length; at += 2) {
    const [fromX, fromY, x, y] = points.slice(at - 2, at + 2);
    const middle = (fromY + y) / 2;
    course += x === fromX ? `V${y}` : `C${fromX} ${middle} ${x} ${middle} ${x} ${y}`;
  }
  const [endX, endY] = points.slice(-2);
  const tip = shape("title", {});
  const lines = signals
    .slice(0, 20)
    .map((id) => `${data.signals[id].name}: ${data.texts[data.signals[id].type]}`);
  tip.textContent = lines.join("\n");
  const marks = new Set(signals.map((id) => data.items[producers[id]].mark ?? ""));
  const group = shape("g", { class: `wire ${marks.size === 1 ? [...marks][0] : ""}` });
  group.append(
    tip,
    shape("path", { class: "reach", d: course }),
    shape("path", { class: "line", d: course }),
    shape("path", { class: "arrow", d: `M${endX} ${endY}l-3.5 -7h7z` }),
  );
  return group;
}
