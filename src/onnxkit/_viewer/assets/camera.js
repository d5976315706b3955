// @ts-check
// Zooming and panning, and the small map that shows where the window is.

const MARGIN = 32;
const LEGIBLE_SCALE = 0.8;
const LARGEST_FIT = 1.15;
const MAP_SIZE = { width: 120, height: 220 };

class Camera {
  /** Where the drawing's origin is on the stage, and its scale. */
  pose = { x: 0, y: 0, scale: 1 };
  width = 1;
  height = 1;
  /** Whether the pointer has moved the drawing since it was last pressed. */
  hasDragged = false;
  stage = byId("stage");
  map = byId("minimap");
  window = shape("rect", { class: "window" });

  constructor() {
    this.stage.addEventListener("wheel", (event) => this.turnWheel(event), { passive: false });
    this.stage.addEventListener("pointerdown", (event) => this.startDrag(event));
    new ResizeObserver(() => this.moveTo(this.pose)).observe(this.stage);
  }

  /** Take on a new drawing. @param {Layout} layout */
  frame({ size: [width, height], boxes }) {
    Object.assign(this, { width, height });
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

  /** Zoom about a point of the stage. @param {number} factor */
  zoom(factor, atX = this.stage.clientWidth / 2, atY = this.stage.clientHeight / 2) {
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

  /** Bring a box into sight, if it is out of sight or too small to read. @param {Rect} rect */
  reveal([left, top, width, height]) {
    const { x, y, scale } = this.pose;
    const fitsAcross = x + left * scale >= 0 && x + (left + width) * scale <= this.stage.clientWidth;
    const fitsDown = y + top * scale >= 0 && y + (top + height) * scale <= this.stage.clientHeight;
    if (scale < LEGIBLE_SCALE) this.centreOn(left + width / 2, top + height / 2, 1);
    else if (!fitsAcross) this.centreOn(left + width / 2, top + height / 2);
    else if (!fitsDown) this.centreOn((this.stage.clientWidth / 2 - x) / scale, top + height / 2);
  }

  /** @param {WheelEvent} event */
  turnWheel(event) {
    event.preventDefault();
    const unit = event.deltaMode === WheelEvent.DOM_DELTA_PIXEL ? 1 : 30;
    if (event.shiftKey) return this.pan(0, -(event.deltaY || event.deltaX) * unit);
    const { left, top } = this.stage.getBoundingClientRect();
    // A pinch arrives as a wheel with the control key, in much smaller steps.
    const speed = event.ctrlKey ? 0.01 : 0.0015;
    this.zoom(Math.exp(-event.deltaY * unit * speed), event.clientX - left, event.clientY - top);
  }

  /** @param {PointerEvent} start */
  startDrag(start) {
    if (start.button !== 0) return;
    const onMap = this.map.contains(/** @type {Node} */ (start.target));
    const place = this.map.getBoundingClientRect();
    const { x, y, scale } = this.pose;
    this.hasDragged = false;
    const drag = new AbortController();

    const follow = (/** @type {PointerEvent} */ event) => {
      const [dx, dy] = [event.clientX - start.clientX, event.clientY - start.clientY];
      if (!onMap && Math.hypot(dx, dy) < 4 && !this.hasDragged) return;
      this.hasDragged = true;
      // Capturing also keeps the end of a drag from being a click on a box.
      this.stage.setPointerCapture(event.pointerId);
      if (onMap) {
        const across = (event.clientX - place.left) / place.width;
        const down = (event.clientY - place.top) / place.height;
        this.centreOn(across * this.width, down * this.height);
      } else {
        this.moveTo({ x: x + dx, y: y + dy, scale });
      }
    };
    addEventListener("pointermove", follow, { signal: drag.signal });
    for (const end of ["pointerup", "pointercancel"])
      addEventListener(end, () => drag.abort(), { signal: drag.signal });
    if (onMap) follow(start);
  }
}
