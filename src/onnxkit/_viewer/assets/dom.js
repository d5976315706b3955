// @ts-check
// Making elements. Strings only ever become text nodes, so nothing from a model can become markup.

/** @param {string} id */
function byId(id) {
  return /** @type {HTMLElement} */ (document.getElementById(id));
}

/**
 * @param {string} tag
 * @param {string} classes
 * @param {(Node | string | false | undefined)[]} children
 */
function element(tag, classes, ...children) {
  const made = document.createElement(tag);
  if (classes) made.className = classes;
  for (const child of children) if (child) made.append(child);
  return made;
}

/**
 * @param {string} classes
 * @param {() => void} action
 * @param {(Node | string | false | undefined)[]} children
 */
function button(classes, action, ...children) {
  const made = element("button", classes, ...children);
  made.addEventListener("click", action);
  return made;
}

/** Text wraps at its separators. Only a long identifier also wraps at underscores and capitals. @param {string} text */
function wrappable(text) {
  const pieces = text
    .split(/(?<=[/·:])|(?<=\.)(?!\d)/)
    .flatMap((piece) => (/\w{20}/.test(piece) ? piece.split(/(?<=_)|(?<=[a-z])(?=[A-Z][a-z])/) : piece));
  return element("span", "", ...pieces.flatMap((piece, at) => [at > 0 && element("wbr", ""), piece]));
}

/** @param {string} heading @param {Node[]} children */
function section(heading, ...children) {
  return element("section", "", element("h2", "", wrappable(heading)), ...children);
}

/** @param {string} mark */
function badge(mark) {
  const made = element("span", `badge ${mark}`);
  made.title = mark;
  return made;
}

/** `3 of 41`. @param {number} index @param {number} count */
function placeIn(index, count) {
  return `${(index + 1).toLocaleString("en")} of ${count.toLocaleString("en")}`;
}

/**
 * @param {string} tag
 * @param {Record<string, string | number>} attributes
 */
function shape(tag, attributes) {
  const made = document.createElementNS("http://www.w3.org/2000/svg", tag);
  for (const [name, value] of Object.entries(attributes)) made.setAttribute(name, String(value));
  return made;
}

/**
 * The first entries of a list, with a button that shows more.
 * @template T
 * @param {T[]} entries
 * @param {(entry: T, index: number) => Node} render
 */
function pagedList(entries, render, firstPage = 12) {
  const list = element("div", "list");
  const extend = (/** @type {number} */ start, /** @type {number} */ end) => {
    list.append(...entries.slice(start, end).map((entry, offset) => render(entry, start + offset)));
    if (end >= entries.length) return;
    const showMore = () => {
      more.remove();
      extend(end, end + 200);
    };
    const more = button("link more", showMore, `${(entries.length - end).toLocaleString("en")} more`);
    list.append(more);
  };
  extend(0, firstPage);
  return list;
}
