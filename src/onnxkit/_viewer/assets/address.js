// @ts-check
// The open level and the selection, as the end of the page's address: `#encoder/layer.3/attention:Softmax`.
// It is made of names, so that a link also fits a page that was drawn again. A third part says that the
// panel shows something else than the selected box: a weight of it by name, or, if empty, the level.

/** @typedef {{holder: number, selected?: number, shown?: number}} Spot */

/** The boxes of a level by their keys. Namesakes are numbered. @param {number} holder */
function boxesByKey(holder) {
  /** @type {Map<string, number>} */
  const boxes = new Map();
  /** @type {Map<string, number>} */
  const counts = new Map();
  for (const id of childrenOf[holder] ?? []) {
    const { style, title } = faceOf(id);
    const name = (style !== "group module" && data.items[id].name?.split("/").at(-1)) || title;
    counts.set(name, (counts.get(name) ?? 0) + 1);
    boxes.set(encodeURIComponent(name) + (counts.get(name) === 1 && name ? "" : `@${counts.get(name)}`), id);
  }
  return boxes;
}

/** @param {number} box */
function keyOf(box) {
  return [...boxesByKey(data.items[box].up)].find(([, id]) => id === box)?.[0];
}

/** @param {Spot} spot */
function addressOf({ holder, selected, shown = selected }) {
  const level = trailTo(holder).slice(1).map(boxOf).map(keyOf).join("/");
  if (selected === undefined || shown === undefined) return `#${level}`;
  const weight = data.items[shown].inlined ? encodeURIComponent(nameOf(shown)) : "";
  return `#${level}:${keyOf(selected)}${shown === selected ? "" : `:${weight}`}`;
}

/** As far along the address as the model has it. @param {string} address @returns {Spot} */
function spotAt(address) {
  const [level, selection, weight] = address.slice(1).split(":");
  let holder = ROOT;
  for (const key of level.split("/").filter(Boolean)) {
    const box = boxesByKey(holder).get(key);
    const inside = box === undefined ? undefined : insideOf(box);
    if (box === undefined || inside === undefined) return { holder, selected: box };
    enterThrough(box);
    holder = inside;
  }
  const selected = boxesByKey(holder).get(selection);
  if (selected === undefined || weight === undefined) return { holder, selected };
  const shown = constantsOf(selected).find((id) => encodeURIComponent(nameOf(id)) === weight);
  return { holder, selected, shown: shown ?? boxOf(holder) };
}

/** @param {Spot} spot @param {boolean} replaces Whether Back should skip the place that is being left. */
function writeAddress(spot, replaces) {
  const address = addressOf(spot);
  // In a frame, the history is that of the notebook.
  if (self !== top || address === (location.hash || "#")) return;
  if (replaces) history.replaceState(null, "", address);
  else history.pushState(null, "", address);
}
