// @ts-check
// The wheel, a drag, a pinch and the keys, for the viewer and for the map of the messages.

/** @typedef {{pan(dx: number, dy: number): void, zoom(factor: number, atX: number, atY: number): void}} Movable */

const LEAST_DRAG = 4;

class Gestures {
  /** Whether the drawing has moved since the pointer was last pressed. */
  hasDragged = false;
  /** Where each finger, or the mouse, last was. @type {Map<number, {x: number, y: number}>} */
  pointers = new Map();

  /** @param {HTMLElement | SVGElement} surface @param {Movable} target */
  constructor(surface, target) {
    this.surface = /** @type {HTMLElement} */ (surface);
    this.target = target;
    this.surface.addEventListener("wheel", (event) => this.turnWheel(event), { passive: false });
    this.surface.addEventListener("pointerdown", (event) => this.press(event));
    addEventListener("pointermove", (event) => this.move(event));
    addEventListener("pointerup", (event) => this.pointers.delete(event.pointerId));
    addEventListener("pointercancel", (event) => this.pointers.delete(event.pointerId));
  }

  /** @param {WheelEvent} event */
  turnWheel(event) {
    event.preventDefault();
    const unit = event.deltaMode === WheelEvent.DOM_DELTA_PIXEL ? 1 : 30;
    if (event.shiftKey) return this.target.pan(0, -(event.deltaY || event.deltaX) * unit);
    // A pinch on a touchpad arrives as a wheel with the control key, in much smaller steps.
    const speed = event.ctrlKey ? 0.01 : 0.0015;
    this.zoomAt(Math.exp(-event.deltaY * unit * speed), event.clientX, event.clientY);
  }

  /** @param {PointerEvent} event */
  press({ button, isPrimary, pointerId, clientX: x, clientY: y }) {
    if (button !== 0) return;
    if (isPrimary) this.pointers.clear();
    this.pointers.set(pointerId, { x, y });
    this.hasDragged = !isPrimary;
  }

  /** @param {PointerEvent} event */
  move({ pointerId, clientX: x, clientY: y }) {
    const last = this.pointers.get(pointerId);
    if (!last || (!this.hasDragged && Math.hypot(x - last.x, y - last.y) < LEAST_DRAG)) return;
    this.hasDragged = true;
    // Capturing also keeps the end of a drag from being a click on a box.
    this.surface.setPointerCapture(pointerId);
    this.pointers.set(pointerId, { x, y });
    const other = [...this.pointers].find(([id]) => id !== pointerId)?.[1];
    if (!other) return this.target.pan(x - last.x, y - last.y);
    const [before, after] = [last, { x, y }].map((at) => Math.hypot(at.x - other.x, at.y - other.y) || 1);
    this.target.pan((x - last.x) / 2, (y - last.y) / 2);
    this.zoomAt(after / before, (x + other.x) / 2, (y + other.y) / 2);
  }

  /** @param {number} factor @param {number} clientX @param {number} clientY */
  zoomAt(factor, clientX, clientY) {
    const { left, top } = this.surface.getBoundingClientRect();
    this.target.zoom(factor, clientX - left, clientY - top);
  }
}

/**
 * Act on keys, except those that are meant for the browser, a text box or a button.
 * @param {Record<string, (() => void) | undefined>} actions
 */
function onKeys(actions) {
  addEventListener("keydown", (event) => {
    const { key, ctrlKey, metaKey, altKey } = event;
    const action = actions[key.length === 1 ? key.toLowerCase() : key];
    const takers = key === "Enter" ? "input, button:not(.box)" : "input";
    if (!action || ctrlKey || metaKey || altKey || /** @type {Element} */ (event.target).matches(takers))
      return;
    event.preventDefault();
    action();
  });
}
