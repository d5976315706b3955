// @ts-check
// What is open and what is selected, and the keys and buttons that change them.

const PAN_STEP = 80;
const ZOOM_STEP = 1.25;

const camera = new Camera();
const search = new Search();
const tour = new Tour();
const colouring = new Colouring(() => colouring.paint(drawing));
/** Where the camera was in each view that has been left. @type {Map<number, Camera["pose"]>} */
const poses = new Map();
/** @type {Drawing} */
let drawing;
/** @type {number | undefined} */
let selected;

/** Show a place, and put it in the address. @param {Spot} spot @param {boolean} replaces See `writeAddress`. */
function visit(spot, replaces = false) {
  show(spot);
  writeAddress(spot, replaces);
}

/** @param {Spot} spot */
function show(spot) {
  if (spot.holder !== drawing?.holder) openView(spot.holder);
  selected = spot.selected;
  drawing.highlight(selected);
  showDetails(spot.shown ?? selected ?? boxOf(spot.holder));
  camera.keepInSight(selected === undefined ? undefined : drawing.rectOf(selected));
}

/** Draw the inside of an item. @param {number} holder */
function openView(holder) {
  if (drawing) poses.set(drawing.holder, camera.pose);
  const hadFocus = drawing && document.activeElement !== search.input;
  drawing = new Drawing(holder);
  colouring.paint(drawing);
  if (hadFocus) camera.stage.focus({ preventScroll: true });
  camera.frame(drawing.layout);
  const pose = poses.get(holder);
  if (pose) camera.moveTo(pose);
  else camera.begin(drawing.startX());
  showTrail();
}

/** Where there is no room, the outermost levels shrink to dots. */
function showTrail() {
  const bar = byId("breadcrumb");
  const trail = trailTo(drawing.holder);
  const crumbs = trail.map((id, at) => button("crumb", () => backTo(id, trail[at + 1]), faceOf(id).title));
  bar.replaceChildren(...crumbs);
  for (const crumb of crumbs.slice(0, -1)) {
    if (bar.scrollWidth > bar.clientWidth) [crumb.title, crumb.textContent] = [crumb.textContent ?? "", "…"];
  }
  bar.scrollLeft = bar.scrollWidth;
}

/** Open an outer view, with the box outlined that was open. @param {number} holder @param {number | undefined} inner */
function backTo(holder, inner) {
  visit({ holder, selected: inner && boxOf(inner), shown: boxOf(holder) });
}

/** Select an item wherever it is, large enough to read. @param {number} id */
function goTo(id, replaces = false) {
  const { inlined, out = [] } = data.items[id];
  const nearby = inlined ? [selected ?? ROOT, ...(readers[out[0]] ?? [])] : [];
  const readsIt = (/** @type {number} */ reader) =>
    data.items[reader].up === drawing.holder && data.items[reader].in?.includes(out[0]);
  const box = nearby.find(readsIt) ?? boxOf(id);
  visit({ holder: data.items[box].up, selected: box, shown: inlined ? id : box }, replaces);
  camera.makeLegible();
}

/** What a click on a box does: open it if it has an inside, and else select it. @param {number} id */
function activate(id) {
  const inside = insideOf(id);
  if (inside === undefined) return visit({ holder: drawing.holder, selected: id });
  enterThrough(id);
  visit({ holder: inside });
}

/** What a click on a pill does: go to its other end, or offer them all. @param {number} index Among the boxes. */
function followPort(index) {
  const [face, ...farEnds] = data.views[drawing.holder]?.ports[index - drawing.ids.length] ?? [];
  if (face === undefined || farEnds.length === 1) return goTo(farEnds[0]);
  deselect();
  drawing.highlightBox(index);
  showFarEnds(data.faces[face][1], farEnds);
  camera.keepInSight(drawing.layout.boxes[index]);
}

function deselect() {
  visit({ holder: drawing.holder });
}

function goUp() {
  const outer = trailTo(drawing.holder).at(-2);
  if (outer !== undefined) backTo(outer, drawing.holder);
}

/** Move the selection, or the drawing when nothing is selected. @param {number} dx @param {number} dy */
function step(dx, dy) {
  if (selected === undefined) camera.pan(-dx * PAN_STEP, -dy * PAN_STEP);
  else goTo(drawing.neighbour(selected, dx, dy), true);
}

onKeys({
  "/": () => {
    search.input.focus();
    search.input.select();
  },
  "+": () => camera.zoomBy(ZOOM_STEP),
  "=": () => camera.zoomBy(ZOOM_STEP),
  "-": () => camera.zoomBy(1 / ZOOM_STEP),
  f: () => camera.fit(),
  0: () => camera.fit(),
  t: switchTheme,
  n: () => tour.step(1),
  p: () => tour.step(-1),
  ArrowUp: () => step(0, -1),
  ArrowDown: () => step(0, 1),
  ArrowLeft: () => step(-1, 0),
  ArrowRight: () => step(1, 0),
  PageUp: () => camera.pan(0, 0.8 * camera.stage.clientHeight),
  PageDown: () => camera.pan(0, -0.8 * camera.stage.clientHeight),
  Enter: () => (selected === undefined ? drawing.ids.length && goTo(drawing.ids[0]) : activate(selected)),
  Backspace: goUp,
  Escape: () => (selected === undefined ? goUp() : deselect()),
});
byId("theme").addEventListener("click", switchTheme);
byId("zoom-in").addEventListener("click", () => camera.zoomBy(ZOOM_STEP));
byId("zoom-out").addEventListener("click", () => camera.zoomBy(1 / ZOOM_STEP));
byId("fit").addEventListener("click", () => camera.fit());
camera.stage.addEventListener("click", (event) => {
  if (event.target === camera.stage && !camera.gestures.hasDragged) deselect();
});
addEventListener("resize", showTrail);
addEventListener("popstate", () => show(spotAt(location.hash)));
document.body.classList.toggle("comparing", data.other !== null);
restoreTheme();
show(spotAt(location.hash));
