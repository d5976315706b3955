// @ts-check
// Where in a module its error, time, cost and parameters are.

/** @param {number} id @param {string} name */
function figureOf(id, name) {
  return data.items[id].figures?.[name]?.[0] ?? 0;
}

/** The nodes, at any depth, that add the most error. @param {number} id */
function errorRanking(id) {
  if (!childrenOf[id] || !figureOf(id, "added error")) return undefined;
  const nodes = [...contentsOf(id)].filter(
    (inner) => data.items[inner].out && figureOf(inner, "added error"),
  );
  const largest = figureOf(id, "added error");
  return ranking("Nodes that add the most error", nodes, "added error", largest, (node) => [
    nameOf(node),
    "",
  ]);
}

/** A group's parts by their share of a figure that adds up. @param {number} id @param {string} name */
function shareRanking(id, name) {
  const inside = insideOf(id) ?? id;
  const parts = (childrenOf[inside] ?? []).filter(
    (part) => figureOf(part, name) && data.items[part].mark !== "added",
  );
  const sum = parts.reduce((total, part) => total + figureOf(part, name), 0);
  const describe = (/** @type {number} */ part) => {
    const { style, title, caption } = faceOf(part);
    const isNode = style.startsWith("node") || style === "group control";
    return [isNode ? `${title} ${caption}` : title, `${((100 * figureOf(part, name)) / sum).toFixed(1)}%`];
  };
  return parts.length > 1 && ranking(`Parts by ${name}`, parts, name, sum, describe);
}

/**
 * @param {string} heading @param {number[]} ids @param {string} name
 * @param {number} whole What fills a bar.
 * @param {(id: number) => string[]} describe Gives a label and a share.
 */
function ranking(heading, ids, name, whole, describe) {
  const entry = (/** @type {number} */ id) => {
    const [label, share] = describe(id);
    const amount = element("span", "amount", data.items[id].figures?.[name]?.[1]);
    const row = button(
      "share",
      () => goTo(id),
      wrappable(label),
      amount,
      share && element("span", "key", share),
    );
    row.style.setProperty("--share", `${100 * (figureOf(id, name) / whole)}%`);
    return row;
  };
  const sorted = ids.toSorted((a, b) => figureOf(b, name) - figureOf(a, name));
  return section(heading, pagedList(sorted, entry, 6));
}
