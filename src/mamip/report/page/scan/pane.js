/** @import { Finding } from "#page/scan/types.js" */
/** @import { Viewer } from "#page/scan/viewer.js" */
import { canvasById, contextOf } from "#page/common/dom.js";
import { clamp } from "#page/common/numbers.js";
import { ADDED, CASING, SELECTED, TO_DECIDE } from "#page/scan/colours.js";
import { labelOf, pointOf } from "#page/scan/findings.js";

export const NEIGHBOURS = [
  [1, 0],
  [-1, 0],
  [0, 1],
  [0, -1],
];
export const MARKER_RADIUS = 9;

/**
 * @typedef {object} Layer
 * @property {number[]} size In its own pixels.
 * @property {number[]} firstMm The centre of its first pixel.
 * @property {number[]} stepsMm
 * @property {(pixels: Uint32Array) => void} fill
 */

/**
 * What a pane shows: the MIP, or the slices across one axis. Its plane has mm to the right and down.
 * @typedef {object} Picture
 * @property {number[]} fieldMm The size of the whole picture.
 * @property {string[]} sides The letters at its left, right, top and bottom.
 * @property {boolean} isDark
 * @property {boolean} isImaged It is false for a slice beyond the end of the scan.
 * @property {unknown[]} state All that its layers depend on, beside the SUV window.
 * @property {number[]} depth The direction of view, in voxels.
 * @property {(voxel: number[]) => number[]} project
 * @property {(mm: number[]) => number[]} unproject A voxel that is shown at a place in the plane.
 * @property {(mm: number[]) => number[]} voxelAt The voxel that a click there means.
 * @property {(finding: Finding) => boolean} shows
 * @property {() => Layer[]} layers
 * @property {(pane: Pane, findings: Finding[]) => void} drawMarks
 * @property {(pane: Pane) => void} [drawReferences]
 */

/**
 * It places a picture on the screen. Panes that share one are zoomed and moved together.
 * @typedef {object} Camera
 * @property {number[]} center In mm.
 * @property {number} scale In pixels a mm.
 */

/**
 * A canvas that shows a picture.
 * @template {Picture} [Shown=Picture]
 */
export class Pane {
  isShown = false;
  /** @type {(() => void) | null} It draws the ruler, a line, a box or the brush. */
  sketch = null;
  /** @type {Set<() => void>} Each draws a stroke of the brush that Python has not answered yet. */
  strokes = new Set();
  #viewer;
  /** The image with the findings that are not selected. It is kept while the reader scrolls elsewhere or corrects. */
  #backdrop = new OffscreenCanvas(1, 1);
  #backdropState = "";
  /** @type {unknown[]} The backdrop's findings, and the function that coloured them. */
  #marks = [];
  /** The canvas has grown by this factor since the picture was fitted into it, and the picture with it. */
  #growth = 1;

  /**
   * @param {string} id
   * @param {Shown} picture
   * @param {Viewer} viewer
   * @param {Camera} camera
   */
  constructor(id, picture, viewer, camera = { center: [0, 0], scale: 1 }) {
    this.id = id;
    this.camera = camera;
    this.picture = picture;
    this.#viewer = viewer;
    this.canvas = canvasById(id);
    this.context = contextOf(this.canvas, { alpha: false });
    this.size = [this.canvas.clientWidth, this.canvas.clientHeight];
  }

  get center() {
    return this.camera.center;
  }

  set center(mm) {
    this.camera.center = mm;
  }

  get scale() {
    return this.camera.scale * this.#growth;
  }

  set scale(pixelsPerMm) {
    this.camera.scale = pixelsPerMm / this.#growth;
  }

  /** Make the image anew when the pane is next drawn. */
  forgetImage() {
    this.#backdropState = "";
  }

  /** @param {number[]} mm */
  onScreen(mm) {
    return mm.map((value, n) => (value - this.center[n]) * this.scale + this.size[n] / 2);
  }

  /** @param {number[]} point */
  inPlane(point) {
    return point.map((value, n) => (value - this.size[n] / 2) / this.scale + this.center[n]);
  }

  /** @param {number[]} voxel */
  toScreen(voxel) {
    return this.onScreen(this.picture.project(voxel));
  }

  /** @param {number[]} point */
  voxelAt(point) {
    return this.picture.voxelAt(this.inPlane(point));
  }

  /** @param {Finding} finding */
  placeOf(finding) {
    return this.toScreen(this.#viewer.grid.toVoxel(pointOf(finding)));
  }

  /** Take the canvas's size, and show as much of the picture as before. */
  resize() {
    const [width, height] = [this.canvas.clientWidth, this.canvas.clientHeight];
    this.isShown = width > 0 && height > 0;
    if (!this.isShown) return;
    this.#growth *= Math.sqrt((width * height) / (this.size[0] * this.size[1] || width * height));
    this.size = [width, height];
  }

  fit() {
    this.resize();
    if (!this.isShown) return;
    this.#growth = 1;
    this.center = this.picture.project(this.#viewer.grid.shape.map((count) => (count - 1) / 2));
    this.scale = Math.max(Math.min(...this.picture.fieldMm.map((mm, n) => this.size[n] / mm)), 0.05);
  }

  /**
   * @param {number} factor
   * @param {number[]} about The point on the screen that stays where it is.
   */
  zoom(factor, about = this.toScreen(this.#viewer.cursor)) {
    const anchor = this.inPlane(about);
    this.scale = clamp(this.scale * factor, 0.05, 30);
    this.center = anchor.map((mm, n) => mm - (about[n] - this.size[n] / 2) / this.scale);
  }

  /**
   * @param {number[]} voxel
   * @param {number} margin As a share of the pane's size.
   */
  keepInSight(voxel, margin) {
    const [point, mm] = [this.toScreen(voxel), this.picture.project(voxel)];
    this.center = this.center.map((old, n) => (Math.abs(point[n] / this.size[n] - 0.5) > 0.5 - margin ? mm[n] : old));
  }

  /** @param {Finding} finding */
  colourOf(finding) {
    return this.#viewer.colourOf(finding);
  }

  /**
   * Draw a line that shows on black and on white.
   * @param {Path2D} path
   * @param {string} colour
   * @param {number} width
   */
  casedStroke(path, colour, width, isDashed = false) {
    const { context } = this;
    context.setLineDash([]);
    Object.assign(context, { strokeStyle: CASING, lineWidth: width + 1.4 });
    context.stroke(path);
    context.setLineDash(isDashed ? [4, 3] : []);
    Object.assign(context, { strokeStyle: colour, lineWidth: width });
    context.stroke(path);
  }

  /**
   * Ring an equivocal finding, and put a question mark beside it.
   * @param {Finding} finding
   * @param {number[]} box The left, top, right and bottom of its outline, on the screen.
   */
  ringEquivocal(finding, [left, top, right, bottom]) {
    const [x, y] = [(left + right) / 2, (top + bottom) / 2];
    const [across, down] = [right - left, bottom - top].map((size) => Math.max(0.6 * Math.abs(size), MARKER_RADIUS));
    const ring = new Path2D();
    ring.ellipse(x, y, across, down, 0, 0, 2 * Math.PI);
    this.casedStroke(ring, TO_DECIDE, 2, true);
    this.write(`${labelOf(finding)}?`, [x + across + 1, y - down], TO_DECIDE, { align: "left", halo: CASING });
  }

  /**
   * @param {string} colour
   * @param {number} width
   * @param {(path: CanvasPath) => void} trace
   */
  stroke(colour, width, trace, isDashed = false) {
    Object.assign(this.context, { strokeStyle: colour, lineWidth: width });
    this.context.setLineDash(isDashed ? [3, 3] : []);
    this.context.beginPath();
    trace(this.context);
    this.context.stroke();
  }

  /**
   * @param {string} colour
   * @param {number} width
   * @param {number[]} center
   * @param {number} radius
   */
  circle(colour, width, [x, y], radius) {
    this.stroke(colour, width, (path) => path.arc(x, y, radius, 0, 2 * Math.PI));
  }

  /**
   * @param {string} text
   * @param {number[]} point
   * @param {string} colour
   * @param {{align?: "center" | "left", isBacked?: boolean, halo?: string}} style A halo hides less than a backing.
   */
  write(text, [x, y], colour, { align = "center", isBacked = false, halo = "" } = {}) {
    const { context } = this;
    Object.assign(context, { font: "600 12px system-ui, sans-serif", textAlign: align, textBaseline: "middle" });
    if (isBacked) {
      const width = context.measureText(text).width + 8;
      context.fillStyle = "#0e1116c0";
      context.fillRect(x - (align === "center" ? width / 2 : 4), y - 9, width, 18);
    }
    if (halo) {
      Object.assign(context, { strokeStyle: halo, lineWidth: 3, lineJoin: "round" }).setLineDash([]);
      context.strokeText(text, x, y);
    }
    context.fillStyle = colour;
    context.fillText(text, x, y);
  }

  /** @param {Finding[]} findings */
  draw(findings) {
    const [width, height] = this.size;
    if (!this.isShown) return;
    const { selectedId, showsMarks } = this.#viewer;
    this.#drawBackdrop(showsMarks ? findings.filter(({ id }) => id !== selectedId) : []);
    this.context.setTransform(devicePixelRatio, 0, 0, devicePixelRatio, 0, 0);
    if (showsMarks) {
      this.#drawFindings(findings.filter(({ id }) => id === selectedId));
      this.picture.drawReferences?.(this);
      this.#drawCrosshair();
    }
    for (const drawStroke of this.strokes) drawStroke();
    this.sketch?.();
    if (!this.picture.isImaged) {
      this.write("This scan does not reach here.", [width / 2, height / 3], "#fff", { isBacked: true });
    }
    const across = [12, width - 12, width / 2, width / 2];
    const down = [height / 2, height / 2, 11, height - 11];
    for (const [n, side] of this.picture.sides.entries()) {
      this.write(side, [across[n], down[n]], "#fff", { isBacked: true });
    }
  }

  /** @param {Finding[]} findings */
  #drawFindings(findings) {
    const shown = findings.filter((finding) => this.picture.shows(finding));
    const outlined = shown.filter((finding) => finding.figures);
    this.picture.drawMarks(this, outlined);
    for (const marker of shown.filter((finding) => !finding.figures)) this.#drawMarker(marker);
  }

  /** @param {Finding} marker */
  #drawMarker(marker) {
    const [x, y] = this.placeOf(marker);
    const colour = marker.id === this.#viewer.selectedId ? SELECTED : ADDED;
    this.circle(colour, 2, [x, y], MARKER_RADIUS);
    this.write(labelOf(marker), [x + MARKER_RADIUS + 2, y - MARKER_RADIUS], colour, { align: "left" });
  }

  #drawCrosshair() {
    const [x, y] = this.toScreen(this.#viewer.cursor);
    this.stroke(`${SELECTED}90`, 1, (path) => {
      for (const [dx, dy] of NEIGHBOURS) {
        path.moveTo(x + 22 * dx, y + 22 * dy);
        path.lineTo(x + 4000 * dx, y + 4000 * dy);
      }
    });
  }

  /** @param {Finding[]} findings */
  #drawBackdrop(findings) {
    const [width, height] = this.size.map((side) => Math.round(side * devicePixelRatio));
    for (const canvas of [this.canvas, this.#backdrop]) {
      if (canvas.width !== width || canvas.height !== height) Object.assign(canvas, { width, height });
    }
    const state = JSON.stringify([width, height, this.center, this.scale, this.#viewer.highestSuv, this.picture.state]);
    const marks = [this.#viewer.colourOf, ...findings];
    const hasSameMarks = marks.length === this.#marks.length && marks.every((mark, n) => mark === this.#marks[n]);
    if (state !== this.#backdropState || !hasSameMarks) this.#remakeBackdrop(findings);
    this.#backdropState = state;
    this.#marks = marks;
    this.context.resetTransform();
    this.context.drawImage(this.#backdrop, 0, 0);
  }

  /** @param {Finding[]} findings */
  #remakeBackdrop(findings) {
    const [onScreen, context] = [this.context, contextOf(this.#backdrop, { alpha: false })];
    context.resetTransform();
    context.fillStyle = this.picture.isDark ? "#000" : "#fff";
    context.fillRect(0, 0, this.#backdrop.width, this.#backdrop.height);
    for (const layer of this.picture.layers()) this.#paint(context, layer);
    context.setTransform(devicePixelRatio, 0, 0, devicePixelRatio, 0, 0);
    this.context = context;
    this.#drawFindings(findings);
    this.context = onScreen;
  }

  /**
   * @param {CanvasRenderingContext2D} context
   * @param {Layer} layer
   */
  #paint(context, { size: [width, height], firstMm, stepsMm, fill }) {
    const [image, sheet] = [new ImageData(width, height), new OffscreenCanvas(width, height)];
    fill(new Uint32Array(image.data.buffer));
    contextOf(sheet).putImageData(image, 0, 0);
    const [x, y] = this.onScreen(firstMm);
    context.setTransform(devicePixelRatio, 0, 0, devicePixelRatio, 0, 0);
    context.transform(stepsMm[0] * this.scale, 0, 0, stepsMm[1] * this.scale, x, y);
    context.drawImage(sheet, -0.5, -0.5);
  }
}
