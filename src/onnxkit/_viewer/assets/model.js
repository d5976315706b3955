// @ts-check
// The data that export.py writes, and the questions that the page asks of it.
// The scripts are joined into one, in the order that page.py gives, and share its scope.

/**
 * @typedef {[key: string, text: string][]} Rows
 * @typedef {[heading: string, rows: Rows][]} Sections
 * @typedef {[style: string, title: string, caption: string, rows: Rows]} Face
 * @typedef {[x: number, y: number, width: number, height: number]} Rect
 * @typedef {{up: number, face: number, more: number, name?: string, in?: number[], out?: number[],
 *   captures?: number[], callee?: number, inlined?: boolean, mark?: string, marks?: string[],
 *   figures?: Record<string, [value: number, text: string] | undefined>}} Item
 * @typedef {{rows: Rows, bars?: number[], range?: string[]}} Weight
 * @typedef {{name: string, suffix?: number, type: number, literal?: string, weight?: Weight, quantization?: Rows}} Signal
 * @typedef {{layout: number, ports: [face: number, ...farEnds: number[]][], labels: number[], wires: number[][]}} View
 * @typedef {{size: [number, number], boxes: Rect[], labels: Rect[], wires: number[][]}} Layout
 * @typedef {{mark: string, title: string, text: string, items: number[]}} Note
 */

/**
 * @type {{items: Item[], signals: Signal[], views: Record<number, View | undefined>, layouts: Layout[],
 *   texts: string[], faces: Face[], details: [inputs: string[], outputs: string[], sections: Sections][],
 *   findings: Note[], differences: Note[], other: string | null, example: string}}
 */
const data = JSON.parse(document.getElementById("data")?.textContent ?? "");
const ROOT = 0;

/** The item that makes each signal. @type {number[]} */
const producers = [];
/** The items that read each signal. @type {(number[] | undefined)[]} */
const readers = new Array(data.signals.length);
/** The boxes that each item opens to. @type {(number[] | undefined)[]} */
const childrenOf = new Array(data.items.length);
/** For a function's body, the call by which it was last entered. @type {Map<number, number>} */
const enteredBy = new Map();

data.items.forEach((item, id) => {
  for (const index of item.out ?? []) {
    const signal = data.signals[index];
    // Most values are named after their node, and the data has only the rest.
    if (signal.suffix !== undefined) signal.name = item.name + data.texts[signal.suffix];
    producers[index] = id;
  }
  for (const signal of item.in ?? []) {
    if (readers[signal]?.at(-1) !== id) (readers[signal] ??= []).push(id);
  }
  if (id !== ROOT && !item.inlined && data.items[item.up].callee !== id)
    (childrenOf[item.up] ??= []).push(id);
});

/** The caption "/" stands for the last part of the name. @param {number} id */
function faceOf(id) {
  const { face, name = "" } = data.items[id];
  const [style, title, caption, rows] = data.faces[face];
  return { style, title, rows, caption: caption === "/" ? name.slice(name.lastIndexOf("/") + 1) : caption };
}

/** The item whose view a click on this one opens, if any. @param {number} id */
function insideOf(id) {
  return [id, data.items[id].callee].find((inside) => inside !== undefined && data.views[inside]);
}

/** The item whose box shows this one: itself, unless it is a constant or a called body. @param {number} id */
function boxOf(id) {
  const { up, inlined } = data.items[id];
  return inlined || data.items[up]?.callee === id ? (enteredBy.get(id) ?? up) : id;
}

/** An item, with all that it holds or calls. @param {number} id */
function contentsOf(id) {
  const found = new Set([id]);
  for (const outer of found) {
    const { callee } = data.items[outer];
    for (const inner of childrenOf[outer] ?? (callee === undefined ? [] : [callee])) found.add(inner);
  }
  return found;
}

/** The weights and constants that are rows of a node. @param {number} id */
function constantsOf(id) {
  return (data.items[id].in ?? [])
    .map((signal) => producers[signal])
    .filter((from) => data.items[from].inlined);
}

/** The views that lead to one, from the whole model on. @param {number} view */
function trailTo(view) {
  const trail = [view];
  while (trail[0] !== ROOT) trail.unshift(data.items[boxOf(trail[0])].up);
  return trail;
}

/** Make the breadcrumb lead back through this call, unless the call is recursive. @param {number} call */
function enterThrough(call) {
  const { callee, up } = data.items[call];
  if (callee !== undefined && boxOf(callee) !== callee && !trailTo(up).includes(callee))
    enteredBy.set(callee, call);
}

/** A name to list an item by. @param {number} id */
function nameOf(id) {
  const { name, out } = data.items[id];
  return name ?? (out ? data.signals[out[0]].name : "");
}
