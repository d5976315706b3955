// @ts-check
// Findings and differences: their lists, their counts in the top bar, and the way through them.

/** Those on an item, on its weights and on all that it holds or calls. @param {number} id @param {Note[]} notes */
function notesWithin(id, notes) {
  if (id === ROOT || !notes.length) return notes;
  const within = new Set([...contentsOf(id)].flatMap((inner) => [inner, ...constantsOf(inner)]));
  return notes
    .map((note) => ({ ...note, items: note.items.filter((item) => within.has(item)) }))
    .filter((note) => note.items.length);
}

/** @param {Note} note */
function noteContent({ mark, title, text }) {
  const heading = element("b", "", wrappable(title));
  return [badge(mark), element("span", "", heading, element("span", "text", wrappable(text)))];
}

/** @param {string} heading @param {Note[]} notes */
function notesSection(heading, notes) {
  const entry = (/** @type {Note} */ note, /** @type {number} */ at) =>
    button("note", () => tour.start(notes, at), ...noteContent(note));
  return notes.length > 0 && section(heading, pagedList(notes, entry, 8));
}

/** Steps through a list of notes. The current one stays at the top of the panel until it is closed. */
class Tour {
  /** @type {Note[]} */
  notes = [];
  at = 0;

  /** A button for each kind of note, which visits them in turn. */
  constructor() {
    for (const mark of ["error", "warning", "changed", "removed", "added"]) {
      const notes = [...data.findings, ...data.differences].filter((note) => note.mark === mark);
      const visitNext = () => (this.notes === notes ? this.step(1) : this.start(notes, 0));
      const word = mark.endsWith("ed") || notes.length === 1 ? mark : `${mark}s`;
      const count = notes.length.toLocaleString("en");
      const tally = button("tally", visitNext, badge(mark), count, element("span", "word", ` ${word}`));
      tally.title = `${count} ${word}`;
      if (notes.length) byId("tallies").append(tally);
    }
  }

  /** Back leads from any note to where the list was. @param {Note[]} notes @param {number} at */
  start(notes, at, replaces = false) {
    Object.assign(this, { notes, at });
    const tool = (/** @type {string} */ sign, /** @type {string} */ name, /** @type {() => void} */ action) =>
      Object.assign(button("tool", action, sign), { title: name, ariaLabel: name });
    const bar = element(
      "div",
      "steps",
      element("span", "place", placeIn(at, notes.length)),
      tool("‹", "Previous (P)", () => this.step(-1)),
      tool("›", "Next (N)", () => this.step(1)),
      tool("×", "Close", () => this.end()),
    );
    byId("tour").replaceChildren(bar, element("div", "note", ...noteContent(notes[at])));
    const [item] = notes[at].items;
    if (item === undefined) visit({ holder: ROOT }, replaces);
    else goTo(item, replaces);
  }

  /** With no list open, this begins on all notes. @param {number} by */
  step(by) {
    const isOpen = this.notes.length > 0;
    const notes = isOpen ? this.notes : [...data.findings, ...data.differences];
    const from = isOpen ? this.at : by > 0 ? -1 : 0;
    if (notes.length) this.start(notes, (from + by + notes.length) % notes.length, isOpen);
  }

  end() {
    this.notes = [];
    byId("tour").replaceChildren();
  }
}
