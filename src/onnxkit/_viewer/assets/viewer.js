// @ts-check
// What is open and what is selected, and the keys and buttons that change them.

const PAN_STEP = 80;
const ZOOM_STEP = 1.25;

const camera = new Camera();
const search = new Search();
/** Where the camera was in each view that has been left. @type {Map<number, Camera["pose"]>} */
const poses = new Map();
let drawing = new Drawing(ROOT);
/** @type {number | undefined} */
let selected;

/** Draw the inside of an item. @param {number} holder */
function openView(holder) {
  if (holder !== drawing.holder) {
    poses.set(drawing.holder, camera.pose);
    const hadFocus = document.activeElement !== search.input;
    drawing = new Drawing(holder);
    if (hadFocus) camera.stage.focus({ preventScroll: true });
  }
  camera.frame(drawing.layout);
  const pose = poses.get(holder);
  if (pose) camera.moveTo(pose);
  else camera.begin(drawing.startX());

  const trail = trailTo(holder);
  const crumbs = trail.map((id, at) => button("crumb", () => backTo(id, trail[at + 1]), faceOf(id).title));
  byId("breadcrumb").replaceChildren(...crumbs);
  byId("breadcrumb").scrollLeft = byId("breadcrumb").scrollWidth;
  select(undefined);
}

/** Open an outer view, with the box outlined that was open. @param {number} holder @param {number | undefined} inner */
function backTo(holder, inner) {
  if (inner === undefined) return select(undefined);
  openView(holder);
  selected = boxOf(inner);
  drawing.highlight(selected);
}

/** Show an item of the open view in the panel, or else the open item itself. @param {number | undefined} id */
function select(id) {
  selected = id === undefined ? undefined : boxOf(id);
  drawing.highlight(selected);
  showDetails(id ?? boxOf(drawing.holder));
}

/** Select an item wherever it is, and bring it into sight. @param {number} id */
function goTo(id) {
  const isHere = (/** @type {number} */ reader) => data.items[reader].up === drawing.holder;
  const { inlined, out = [] } = data.items[id];
  const nearby = inlined ? [selected ?? ROOT, ...(readers[out[0]] ?? [])] : [];
  const box = nearby.find((reader) => isHere(reader) && data.items[reader].in?.includes(out[0])) ?? boxOf(id);
  if (!isHere(box)) openView(data.items[box].up);
  select(box);
  if (id !== box) showDetails(id);
  camera.reveal(drawing.rectOf(box));
}

/** What a click on a box does: open it if it has an inside, and else select it. @param {number} id */
function activate(id) {
  const inside = insideOf(id);
  if (inside === undefined) return select(id);
  enterThrough(id);
  openView(inside);
}

function goUp() {
  const outer = trailTo(drawing.holder).at(-2);
  if (outer !== undefined) backTo(outer, drawing.holder);
}

/** Move the selection, or the drawing when nothing is selected. @param {number} dx @param {number} dy */
function step(dx, dy) {
  if (selected === undefined) camera.pan(-dx * PAN_STEP, -dy * PAN_STEP);
  else goTo(drawing.neighbour(selected, dx, dy));
}

function switchTheme() {
  const { classList } = document.documentElement;
  const isDark =
    classList.contains("dark") ||
    (!classList.contains("light") && matchMedia("(prefers-color-scheme: dark)").matches);
  document.documentElement.className = isDark ? "light" : "dark";
}

/** @type {Record<string, (() => void) | undefined>} */
const KEYS = {
  "/": () => {
    search.input.focus();
    search.input.select();
  },
  "+": () => camera.zoom(ZOOM_STEP),
  "=": () => camera.zoom(ZOOM_STEP),
  "-": () => camera.zoom(1 / ZOOM_STEP),
  f: () => camera.fit(),
  0: () => camera.fit(),
  t: switchTheme,
  ArrowUp: () => step(0, -1),
  ArrowDown: () => step(0, 1),
  ArrowLeft: () => step(-1, 0),
  ArrowRight: () => step(1, 0),
  PageUp: () => camera.pan(0, 0.8 * camera.stage.clientHeight),
  PageDown: () => camera.pan(0, -0.8 * camera.stage.clientHeight),
  Enter: () => (selected === undefined ? drawing.ids.length && goTo(drawing.ids[0]) : activate(selected)),
  Backspace: goUp,
  Escape: () => (selected === undefined ? goUp() : select(undefined)),
};

/** @param {KeyboardEvent} event */
function pressKey(event) {
  const target = /** @type {Element} */ (event.target);
  const action = KEYS[event.key.length === 1 ? event.key.toLowerCase() : event.key];
  const pressesButton = event.key === "Enter" && target.matches("button:not(.box)");
  if (!action || target === search.input || pressesButton || event.ctrlKey || event.metaKey || event.altKey)
    return;
  event.preventDefault();
  action();
}

/** A button for each kind of finding and difference. It visits them in turn. */
function showTallies() {
  const notes = [...data.findings, ...data.differences];
  for (const mark of ["error", "warning", "added", "removed", "changed"]) {
    const found = notes.filter((note) => note.mark === mark);
    let visits = 0;
    const visitNext = () => {
      const { item } = found[visits++ % found.length];
      if (item < 0) showDetails(ROOT);
      else goTo(item);
    };
    const word = mark.endsWith("ed") || found.length === 1 ? mark : `${mark}s`;
    const text = `${found.length.toLocaleString("en")} ${word}`;
    if (found.length) byId("tallies").append(button("tally", visitNext, badge(mark), text));
  }
}

addEventListener("keydown", pressKey);
byId("theme").addEventListener("click", switchTheme);
byId("zoom-in").addEventListener("click", () => camera.zoom(ZOOM_STEP));
byId("zoom-out").addEventListener("click", () => camera.zoom(1 / ZOOM_STEP));
byId("fit").addEventListener("click", () => camera.fit());
camera.stage.addEventListener("click", (event) => {
  if (event.target === camera.stage && !camera.hasDragged) select(undefined);
});
document.body.classList.toggle("comparing", data.other !== null);
showTallies();
openView(ROOT);
