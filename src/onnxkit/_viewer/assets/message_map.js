// @ts-check
// The page around Graphviz's picture of the messages. The block keeps its names from those of the viewer.
{
  const LEGIBLE_SCALE = 1.1; // Graphviz's smallest type is 11 units high.
  const PAN_STEP = 80;
  const ZOOM_STEP = 1.25;

  const svg = /** @type {SVGSVGElement} */ (document.querySelector("svg"));
  const { width, height } = svg.viewBox.baseVal;
  const nodes = [...svg.querySelectorAll(".node")];
  /** Where the picture's origin is in the window, and its scale. */
  let pose = { x: 0, y: 0, scale: 1 };

  const moveTo = (next = pose) => {
    const { x, y, scale } = (pose = next);
    svg.setAttribute("viewBox", [-x, -y, innerWidth, innerHeight].map((size) => size / scale).join(" "));
  };
  const pan = (dx = 0, dy = 0) => moveTo({ ...pose, x: pose.x + dx, y: pose.y + dy });
  const fittingScale = () => Math.min(innerWidth / width, innerHeight / height, 1.5);
  const zoom = (factor = 1, atX = innerWidth / 2, atY = innerHeight / 2) => {
    const scale = Math.min(Math.max(pose.scale * factor, fittingScale() / 2), 8);
    const change = scale / pose.scale;
    moveTo({ x: atX - (atX - pose.x) * change, y: atY - (atY - pose.y) * change, scale });
  };
  const centre = (scale = fittingScale()) =>
    moveTo({ x: (innerWidth - width * scale) / 2, y: (innerHeight - height * scale) / 2, scale });

  /** Bring a message into sight, at the left where the arrows start. @param {Element} node */
  const reveal = (node) => {
    const { left, top, right, bottom } = node.getBoundingClientRect();
    const isInSight = left >= 0 && top >= 0 && right <= innerWidth && bottom <= innerHeight;
    if (!isInSight) pan(24 - left, (innerHeight - top - bottom) / 2);
  };

  /** Graphviz gives a box its name as a title, and an arrow "from->to". @param {Element} part */
  const titleOf = (part) => part.querySelector("title")?.textContent ?? "";

  /** Light the arrows of a message, or of none. @param {Element | null} chosen */
  const choose = (chosen) => {
    for (const node of nodes) node.classList.toggle("chosen", node === chosen);
    for (const edge of svg.querySelectorAll(".edge")) {
      const [from, to] = titleOf(edge).split("->");
      edge.classList.toggle("leaving", chosen !== null && from === titleOf(chosen));
      edge.classList.toggle("arriving", chosen !== null && to === titleOf(chosen));
    }
  };

  /** @type {Record<string, (() => void) | undefined>} */
  const keys = {
    "+": () => zoom(ZOOM_STEP),
    "=": () => zoom(ZOOM_STEP),
    "-": () => zoom(1 / ZOOM_STEP),
    f: () => centre(),
    0: () => centre(),
    ArrowUp: () => pan(0, PAN_STEP),
    ArrowDown: () => pan(0, -PAN_STEP),
    ArrowLeft: () => pan(PAN_STEP, 0),
    ArrowRight: () => pan(-PAN_STEP, 0),
    Enter: () => choose(document.activeElement?.closest(".node") ?? null),
    Escape: () => choose(null),
  };

  const gestures = new Gestures(svg, { pan, zoom });
  onKeys(keys);
  svg.addEventListener("click", ({ target }) => {
    if (!gestures.hasDragged) choose(/** @type {Element} */ (target).closest(".node"));
  });
  svg.addEventListener("dblclick", () => centre());
  addEventListener("resize", () => moveTo());
  for (const node of nodes) node.setAttribute("tabindex", "0");
  addEventListener("keyup", ({ key }) => {
    const focused = document.activeElement?.closest(".node");
    if (key === "Tab" && focused) reveal(focused);
  });
  if (fittingScale() >= LEGIBLE_SCALE) centre();
  else moveTo({ x: 0, y: 0, scale: LEGIBLE_SCALE });
  reveal(nodes[0]);
}
