// @ts-check
// The side panel: all that is known of one item.

/** A longer fact about a weight gets a line of its own. */
const LONGEST_PAIRED = 20;

/** Each panel that has been seen, as it was left: unfolded and scrolled. @type {Map<string, {content: Node, scroll: number}>} */
const panels = new Map();
/** @type {{content: Node, scroll: number} | undefined} */
let openPanel;

/** @param {number} id */
function showDetails(id) {
  const key = `${id} in ${callOf(id)}`;
  const panel = panels.get(key) ?? { content: detailsOf(id), scroll: 0 };
  panels.set(key, panel);
  showPanel(panel);
}

/** The places that a pill stands for. @param {string} title @param {number[]} farEnds */
function showFarEnds(title, farEnds) {
  const places = section(`${farEnds.length.toLocaleString("en")} places`, pagedList(farEnds, itemLink, 50));
  showPanel({ content: element("div", "", element("h1", "", wrappable(title)), places), scroll: 0 });
}

/** @param {{content: Node, scroll: number}} panel */
function showPanel(panel) {
  const details = byId("details");
  if (openPanel) openPanel.scroll = details.scrollTop;
  openPanel = panel;
  details.replaceChildren(panel.content);
  details.scrollTop = panel.scroll;
}

/** @param {number} id */
function detailsOf(id) {
  const { more, name, in: inputs = [], out: outputs = [], captures = [] } = data.items[id];
  const [inputLabels, outputLabels, sections] = data.details[more];
  const { style, title } = faceOf(id);
  const signals = [...new Set([...inputs, ...outputs])].map((signal) => data.signals[signal]);
  const tables = sections.map(([heading, rows]) => rows.length > 0 && section(heading, table(rows)));
  const isLeading = (/** @type {Sections[0]} */ [heading]) =>
    ["Attributes", "Error", ...(signals.length ? [] : ["Cost", "Model", "Timed on"])].includes(heading);

  const parts = [
    element("h1", style, element("span", "swatch"), wrappable(title)),
    name !== undefined && name !== title && nameLine(name),
    errorRanking(id),
    shareRanking(id, "time"),
    notesSection("Findings", notesWithin(id, data.findings)),
    id === ROOT && data.other !== null && !data.differences.length && section(`Same as ${data.other}`),
    notesSection(`Changes in ${data.other}`, notesWithin(id, data.differences)),
    ...tables.filter((_, at) => isLeading(sections[at])),
    quantizationSection(signals),
    callSection(id),
    slotsSection("Inputs", inputs, inputLabels, inputSlot),
    slotsSection("Outer values that it reads", captures, [], inputSlot),
    slotsSection("Outputs", outputs, outputLabels, outputSlot),
    id === ROOT && endsSection("Inputs", "input"),
    id === ROOT && endsSection("Outputs", "output"),
    shareRanking(id, "MACs"),
    shareRanking(id, "parameters"),
    ...tables.filter((_, at) => !isLeading(sections[at])),
  ];
  return element("div", "", ...parts);
}

/** For an input or an output of a function, the call by which the function was entered. @param {number} id */
function callOf(id) {
  if (!["end input", "end output"].includes(faceOf(id).style)) return undefined;
  let body = data.items[id].up;
  while (faceOf(body).style === "group part") body = data.items[body].up;
  return boxOf(body) === body ? undefined : boxOf(body);
}

/** What a parameter of a function stands for. The slots of a call have the parameters' names. @param {number} id */
function callSection(id) {
  const call = callOf(id);
  if (call === undefined) return undefined;
  const { more, in: inputs = [], out: outputs = [] } = data.items[call];
  const [inputLabels, outputLabels] = data.details[more];
  const isInput = faceOf(id).style === "end input";
  const [signals, labels] = isInput ? [inputs, inputLabels] : [outputs, outputLabels];
  const passed = signals.filter((_, at) => labels[at] === nameOf(id));
  const heading = `${isInput ? "Argument" : "Result"} of ${nameOf(call)}`;
  return slotsSection(heading, passed, [], isInput ? inputSlot : outputSlot);
}

/** @param {string} name */
function nameLine(name) {
  return element("p", "name", wrappable(name));
}

/** @param {Rows} rows */
function table(rows) {
  const row = (/** @type {Rows[0]} */ [key, text]) =>
    element(
      "div",
      key.length + text.length > LONGEST_PAIRED ? "fact wide" : "fact",
      key && element("span", "key", wrappable(key)),
      element("span", "text", wrappable(text)),
    );
  return pagedList(rows, row, 16);
}

/** @param {Signal[]} signals */
function quantizationSection(signals) {
  const quantized = signals.filter((signal) => signal.quantization);
  const entry = (/** @type {Signal} */ { name, quantization = [] }) =>
    element("div", "slot", wrappable(name), element("div", "statistics", table(quantization)));
  return quantized.length > 0 && section("Quantization", pagedList(quantized, entry, 4));
}

/**
 * @param {string} heading @param {number[]} signals @param {string[]} labels
 * @param {(signal: number) => (Node | undefined)[]} describe
 */
function slotsSection(heading, signals, labels, describe) {
  const slot = (/** @type {number} */ signal, /** @type {number} */ index) =>
    element("div", "slot", labels[index] && element("span", "role", labels[index]), ...describe(signal));
  return signals.length > 0 && section(heading, pagedList(signals, slot));
}

/** The type of a signal, and its contents as far as they are known. @param {number} signal */
function contents(signal) {
  const { type, literal, weight } = data.signals[signal];
  return [
    element(
      "div",
      "type",
      wrappable(data.texts[type]),
      literal && element("b", "", wrappable(` = ${literal}`)),
    ),
    weight && weightCard(weight),
  ];
}

/** @param {number} signal */
function inputSlot(signal) {
  return [
    button("link", () => goTo(producers[signal]), wrappable(data.signals[signal].name)),
    ...contents(signal),
  ];
}

/** @param {number} signal */
function outputSlot(signal) {
  const { name } = data.signals[signal];
  const ids = readers[signal] ?? [];
  const heading = ids.length ? button("link", () => goTo(ids[0]), wrappable(name)) : wrappable(name);
  return [heading, ...contents(signal), pagedList(ids, itemLink, 4)];
}

/** @param {number} id */
function itemLink(id) {
  const { title } = faceOf(id);
  const name = nameOf(id) !== title && wrappable(` ${nameOf(id)}`);
  return button("link reader", () => goTo(id), element("b", "", wrappable(title)), name);
}

/** @param {Weight} weight */
function weightCard({ rows, bars, range = [] }) {
  const columns = (bars ?? []).map((height) => {
    const bar = element("span", "");
    bar.style.height = `${height}%`;
    return bar;
  });
  return element(
    "div",
    "statistics paired",
    bars && element("div", "histogram", ...columns),
    bars && element("div", "axis", ...range.map((end) => element("span", "", end))),
    table(rows),
  );
}

/** The model's inputs or outputs, also when they have a box of their own. @param {string} heading @param {string} kind */
function endsSection(heading, kind) {
  /** @type {(id: number) => number[]} */
  const ends = (id) =>
    (childrenOf[id] ?? []).flatMap((child) => {
      const { style } = faceOf(child);
      return style === `end ${kind}`
        ? [child]
        : ["group part", "group aside"].includes(style)
          ? ends(child)
          : [];
    });
  const entry = (/** @type {number} */ id) => {
    const [signal] = data.items[id].out ?? data.items[id].in ?? [];
    const link = button("link", () => goTo(id), wrappable(nameOf(id)));
    return element("div", "slot", link, ...(signal === undefined ? [] : contents(signal)));
  };
  const found = ends(ROOT);
  return found.length > 0 && section(heading, pagedList(found, entry, 6));
}
