// @ts-check
// Zooming and panning, and the small map that shows where the window is.

const MARGIN = 32;
const CLEARANCE = 8;
const LEGIBLE_SCALE = 0.8;
const LARGEST_FIT = 1.15;
const MAP_SIZE = { width: 120, height: 220 };

class Camera {
  /** Where the drawing's origin is on the stage, and its scale. */
  pose = { x: 0, y: 0, scale: 1 };
  width = 1;
  height = 1;
  /** The selected box. @type {Rect | undefined} */
  subject;
  stage = byId("stage");
  map = byId("minimap");
  window = shape("rect", { class: "window" });
  gestures = new Gestures(this.stage, this);

  constructor() {
    this.map.addEventListener("pointerdown", (event) => {
      event.stopPropagation();
      this.map.setPointerCapture(event.pointerId);
      this.followOnMap(event);
    });
    this.map.addEventListener("pointermove", (event) => {
      if (this.map.hasPointerCapture(event.pointerId)) this.followOnMap(event);
    });
    new ResizeObserver(() => this.keepInSight(this.subject)).observe(this.stage);
  }

  /** Take on a new drawing. @param {Layout} layout */
  frame({ size: [width, height], boxes }) {
    Object.assign(this, { width, height, subject: undefined });
    const scale = Math.min(MAP_SIZE.width / width, MAP_SIZE.height / height);
    this.map.style.width = `${Math.max(width * scale, 24)}px`;
    this.map.style.height = `${Math.max(height * scale, 24)}px`;
    this.map.setAttribute("viewBox", `0 0 ${width} ${height}`);
    this.map.setAttribute("preserveAspectRatio", "none");
    const blocks = boxes.map(([x, y, w, h]) => `M${x} ${y}h${w}v${h}h${-w}z`).join("");
    this.map.replaceChildren(shape("path", { d: blocks }), this.window);
  }

  /** @param {{x: number, y: number, scale: number}} pose */
  moveTo(pose) {
    const { x, y, scale } = (this.pose = pose);
    byId("world").style.transform = `translate(${Math.round(x)}px, ${Math.round(y)}px) scale(${scale})`;
    const seen = {
      x: -x / scale,
      y: -y / scale,
      width: this.stage.clientWidth / scale,
      height: this.stage.clientHeight / scale,
    };
    for (const [name, value] of Object.entries(seen)) this.window.setAttribute(name, String(value));
    const showsAll =
      Math.max(seen.x, seen.y) <= 0 &&
      seen.x + seen.width >= this.width &&
      seen.y + seen.height >= this.height;
    this.map.classList.toggle("idle", showsAll);
  }

  /** @param {number} dx @param {number} dy */
  pan(dx, dy) {
    this.moveTo({ ...this.pose, x: this.pose.x + dx, y: this.pose.y + dy });
  }

  /** Zoom about the selection, or else the middle. @param {number} factor */
  zoomBy(factor) {
    const { clientWidth, clientHeight } = this.stage;
    const [left, top, width, height] = this.subject
      ? this.onStage(this.subject)
      : [0, 0, clientWidth, clientHeight];
    this.zoom(factor, left + width / 2, top + height / 2);
    this.keepInSight(this.subject);
  }

  /** Zoom about a point of the stage. @param {number} factor @param {number} atX @param {number} atY */
  zoom(factor, atX, atY) {
    const { x, y, scale: before } = this.pose;
    const scale = Math.min(Math.max(before * factor, Math.min(this.fittingScale(), 0.2)), 4);
    this.moveTo({ x: atX - ((atX - x) * scale) / before, y: atY - ((atY - y) * scale) / before, scale });
  }

  fittingScale(height = this.height) {
    const across = (this.stage.clientWidth - 2 * MARGIN) / this.width;
    const down = (this.stage.clientHeight - 2 * MARGIN) / height;
    return Math.max(Math.min(across, down, LARGEST_FIT), 0.001);
  }

  /** @param {number} x @param {number} y */
  centreOn(x, y, scale = this.pose.scale) {
    this.moveTo({
      x: this.stage.clientWidth / 2 - x * scale,
      y: this.stage.clientHeight / 2 - y * scale,
      scale,
    });
  }

  fit() {
    this.centreOn(this.width / 2, this.height / 2, this.fittingScale());
    this.keepInSight(this.subject);
  }

  /** Show all if it can be read, and else the beginning, around `x`. @param {number} x */
  begin(x) {
    if (this.fittingScale() >= LEGIBLE_SCALE) return this.fit();
    const across = this.fittingScale(1);
    const scale = Math.min(Math.max(across, LEGIBLE_SCALE), 1);
    const half = (this.stage.clientWidth / 2 - MARGIN) / scale;
    const centre = across >= scale ? this.width / 2 : Math.min(Math.max(x, half), this.width - half);
    this.centreOn(centre, (this.stage.clientHeight / 2 - MARGIN) / scale, scale);
  }

  /** @param {Rect} rect @returns {Rect} */
  onStage([left, top, width, height]) {
    const { x, y, scale } = this.pose;
    return [x + left * scale, y + top * scale, width * scale, height * scale];
  }

  /** Bring a box into sight, and again when the window changes. @param {Rect | undefined} subject */
  keepInSight(subject) {
    this.subject = subject;
    this.moveTo(this.pose);
    if (!subject) return;
    const { clientWidth, clientHeight } = this.stage;
    const [left, top, width, height] = this.onStage(subject);
    const shift = (/** @type {number} */ start, /** @type {number} */ size, /** @type {number} */ room) =>
      start >= 0 && start + size <= room ? 0 : (room - size) / 2 - start;
    this.pan(shift(left, width, clientWidth), shift(top, height, clientHeight));
    for (const cover of [this.map, byId("tools")]) this.moveFromUnder(cover, subject);
  }

  /** What covers the drawing lies along the bottom, so the way out is up. @param {Element} cover @param {Rect} rect */
  moveFromUnder(cover, rect) {
    const [left, top, width, height] = this.onStage(rect);
    const stage = this.stage.getBoundingClientRect();
    const { x, y, width: coverWidth } = cover.getBoundingClientRect();
    const [coverLeft, coverTop] = [x - stage.x - CLEARANCE, y - stage.y - CLEARANCE];
    const [across, down] = [left + width - coverLeft, top + height - coverTop];
    if (!coverWidth || across <= 0 || down <= 0 || left >= x - stage.x + coverWidth) return;
    if (down <= top) this.pan(0, -down);
    else this.pan(-Math.min(across, left), 0);
  }

  makeLegible() {
    if (!this.subject || this.pose.scale >= LEGIBLE_SCALE) return;
    const [left, top, width, height] = this.subject;
    this.centreOn(left + width / 2, top + height / 2, 1);
    this.keepInSight(this.subject);
  }

  /** @param {PointerEvent} event */
  followOnMap({ clientX, clientY }) {
    const { left, top, width, height } = this.map.getBoundingClientRect();
    if (width)
      this.centreOn(((clientX - left) / width) * this.width, ((clientY - top) / height) * this.height);
  }
}
