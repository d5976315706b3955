// @ts-check
// The search box. It finds names and operators in every scope, open or not.

const MOST_MATCHES = 50;

/**
 * The items that match, best first: whole names, then beginnings of a name's last part, then any part.
 * After those come the items that have each word of the query, themselves or in a module around them.
 * @param {string} query
 * @returns {{id: number, text: string}[]}
 */
function findMatches(query) {
  const phrase = query.trim().toLowerCase();
  if (!phrase) return [];
  const words = phrase.split(/\s+/);
  /** @type {{id: number, text: string}[][]} */
  const ranks = Array.from({ length: 8 }, () => []);
  /** For each group, the words that are in no title around its parts. */
  const missing = new Map([[ROOT, words]]);
  data.items.forEach(({ up, face, name = "", out = [] }, id) => {
    if (id === ROOT) return;
    const title = data.faces[face][1];
    const texts = [title, name, ...out.map((signal) => data.signals[signal].name)];
    let best = { rank: Infinity, text: "" };
    const weigh = (/** @type {string} */ wanted, /** @type {number} */ penalty) => {
      for (const text of texts) {
        const rank = text === query ? 0 : penalty + rankOf(text.toLowerCase(), wanted);
        if (rank < best.rank) best = { rank, text: text === title ? nameOf(id) : text };
      }
    };
    weigh(phrase, 0);
    if (words.length > 1) {
      const wanted = missing.get(up) ?? words;
      const lacking = (/** @type {string} */ text) =>
        wanted.filter((word) => !text.toLowerCase().includes(word));
      missing.set(id, lacking(title));
      if (!lacking(texts.join(" ")).length) for (const word of wanted) weigh(word, 4);
    }
    ranks[best.rank]?.push({ id, text: best.text });
  });
  return ranks.flat();
}

/** @param {string} text @param {string} wanted */
function rankOf(text, wanted) {
  const at = text.lastIndexOf(wanted);
  if (at < 0) return Infinity;
  return text === wanted ? 1 : at === text.lastIndexOf("/") + 1 ? 2 : 3;
}

class Search {
  input = /** @type {HTMLInputElement} */ (byId("search"));
  list = byId("matches");
  /** @type {{id: number, text: string}[]} */
  matches = [];
  current = 0;

  constructor() {
    this.input.addEventListener("input", () => {
      this.matches = findMatches(this.input.value);
      this.show(0);
    });
    this.input.addEventListener("focus", () => this.show(this.current));
    this.input.addEventListener("blur", () => (this.list.hidden = true));
    this.input.addEventListener("keydown", (event) => this.press(event));
    // The box keeps the focus, or the list would be gone before the click lands.
    this.list.addEventListener("pointerdown", (event) => event.preventDefault());
  }

  /** @param {KeyboardEvent} event */
  press(event) {
    const count = this.matches.length || 1;
    const step = (/** @type {number} */ by) => (this.current + by + count) % count;
    if (event.key === "ArrowDown") this.show(step(1));
    else if (event.key === "ArrowUp") this.show(step(-1));
    else if (event.key === "Enter")
      this.choose(this.list.hidden ? step(event.shiftKey ? -1 : 1) : this.current);
    else if (event.key === "Escape") byId("stage").focus();
    else return;
    event.preventDefault();
  }

  /** @param {number} index */
  choose(index) {
    if (!this.matches.length) return;
    this.current = index;
    this.list.hidden = true;
    goTo(this.matches[index].id);
  }

  /** List the page of matches that has the current one. @param {number} current */
  show(current) {
    this.current = current;
    const start = current - (current % MOST_MATCHES);
    const entries = this.matches.slice(start, start + MOST_MATCHES).map(({ id, text }, offset) => {
      const { style, title } = faceOf(id);
      const heading = element("b", style, element("span", "swatch"), title);
      const classes = start + offset === current ? "match current" : "match";
      const entry = button(
        classes,
        () => this.choose(start + offset),
        heading,
        text !== title && nameLine(text),
      );
      entry.tabIndex = -1;
      return entry;
    });
    const count = this.matches.length;
    const tally = count ? placeIn(current, count) : "No match";
    this.list.replaceChildren(element("div", "count", tally), ...entries);
    this.list.hidden = !this.input.value.trim();
    entries[current - start]?.scrollIntoView({ block: "nearest" });
  }
}
