// @ts-check
// The side panel: all that is known of one item.

/** @param {number} id */
function showDetails(id) {
  const item = data.items[id];
  const [inputLabels, outputLabels, sections] = data.details[item.more];
  const { style, title } = faceOf(id);
  const inputs = item.in ?? [];
  const outputs = item.out ?? [];
  const signals = [...new Set([...inputs, ...outputs])].map((signal) => data.signals[signal]);
  const isHeld = (/** @type {Note} */ note) =>
    id === ROOT ||
    note.item === id ||
    inputs.some((signal) => isConstant(signal) && producers[signal] === note.item);
  const tables = sections.map(([heading, rows]) => rows.length > 0 && section(heading, table(rows)));
  const isNode = inputs.length + outputs.length > 0;
  const leading = isNode ? Number(sections[0]?.[0] === "Attributes") : 2;

  const parts = [
    element("h1", style, element("span", "swatch"), title),
    item.name !== undefined && item.name !== title && nameLine(item.name),
    notesSection("Findings", data.findings.filter(isHeld)),
    id === ROOT && data.other !== null && !data.differences.length && section(`Same as ${data.other}`),
    notesSection(`Changes in ${data.other}`, data.differences.filter(isHeld)),
    ...tables.slice(0, leading),
    quantizationSection(signals),
    slotsSection("Inputs", inputs, inputLabels, inputSlot),
    slotsSection("Outputs", outputs, outputLabels, outputSlot),
    id === ROOT && endsSection("Inputs", "input"),
    id === ROOT && endsSection("Outputs", "output"),
    contentsSection(id),
    ...tables.slice(leading),
  ];
  byId("panel").replaceChildren(element("div", "", ...parts));
  byId("panel").scrollTop = 0;
}

/** @param {number} signal */
function isConstant(signal) {
  return Boolean(data.items[producers[signal]].inlined);
}

/** @param {string} heading @param {Node[]} children */
function section(heading, ...children) {
  return element("section", "", element("h2", "", heading), ...children);
}

/** @param {string} name */
function nameLine(name) {
  return element("p", "name", wrappable(name));
}

/** @param {Rows} rows */
function table(rows) {
  const row = (/** @type {Rows[0]} */ [key, text]) =>
    element("div", "fact", key && element("span", "key", key), element("span", "text", wrappable(text)));
  return pagedList(rows, row, 16);
}

/** @param {Signal[]} signals */
function quantizationSection(signals) {
  const quantized = signals.filter((signal) => signal.quantization);
  const entry = (/** @type {Signal} */ { name, quantization = [] }) =>
    element("div", "slot", wrappable(name), element("div", "statistics", table(quantization)));
  return quantized.length > 0 && section("Quantization", pagedList(quantized, entry, 4));
}

/** @param {string} heading @param {Note[]} notes */
function notesSection(heading, notes) {
  const entry = (/** @type {Note} */ { mark, title, text, item }) => {
    const content = [
      badge(mark),
      element("span", "", element("b", "", wrappable(title)), element("span", "text", text)),
    ];
    return item < 0 ? element("div", "note", ...content) : button("note", () => goTo(item), ...content);
  };
  return notes.length > 0 && section(heading, pagedList(notes, entry, 8));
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
    element("div", "type", data.texts[type], literal && element("b", "", ` = ${literal}`)),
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
  const reader = (/** @type {number} */ id) =>
    button(
      "link reader",
      () => goTo(id),
      element("b", "", faceOf(id).title),
      nameOf(id) !== faceOf(id).title && wrappable(` ${nameOf(id)}`),
    );
  const heading = ids.length ? button("link", () => goTo(ids[0]), wrappable(name)) : wrappable(name);
  return [heading, ...contents(signal), pagedList(ids, reader, 4)];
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
      return style === `end ${kind}` ? [child] : style === "group part" ? ends(child) : [];
    });
  const entry = (/** @type {number} */ id) => {
    const [signal] = data.items[id].out ?? data.items[id].in ?? [];
    const link = button("link", () => goTo(id), nameOf(id));
    return element("div", "slot", link, ...(signal === undefined ? [] : contents(signal)));
  };
  const found = ends(ROOT);
  return found.length > 0 && section(heading, pagedList(found, entry, 6));
}

/** Where a group's parameters are. @param {number} id */
function contentsSection(id) {
  const count = (/** @type {number} */ child) => data.items[child].parameters ?? 0;
  const heavy = (childrenOf[id] ?? []).filter((child) => count(child) && data.items[child].mark !== "added");
  const sum = heavy.reduce((total, child) => total + count(child), 0);
  const entry = (/** @type {number} */ child) => {
    const { style, title, caption } = faceOf(child);
    const percent = (100 * count(child)) / sum;
    const name = element("span", "", style.startsWith("node") ? `${title} ${caption}` : title);
    const row = button("share", () => goTo(child), name, element("span", "key", `${percent.toFixed(1)}%`));
    row.style.setProperty("--share", `${percent}%`);
    return row;
  };
  return (
    heavy.length > 1 &&
    section(
      "Parameters",
      pagedList(
        heavy.sort((a, b) => count(b) - count(a)),
        entry,
        8,
      ),
    )
  );
}
