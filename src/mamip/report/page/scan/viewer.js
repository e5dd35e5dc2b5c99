/** @import { ReferenceView } from "#page/protocol.js" */
/** @import { CtFacts, Finding, Mode, PixelFacts, Pixels, Plane } from "#page/scan/types.js" */
import { byId, inputById, selectById, setText } from "#page/common/dom.js";
import { clamp, distance, fixed } from "#page/common/numbers.js";
import { CT_WINDOWS, siteColourOf } from "#page/scan/colours.js";
import { Ct } from "#page/scan/ct.js";
import { Grid } from "#page/scan/grid.js";
import { Mip } from "#page/scan/mip.js";
import { MARKER_RADIUS, Pane } from "#page/scan/pane.js";
import { Slices } from "#page/scan/slices.js";

const TURN_MS = 4000;
/** A click anywhere in a box of up to so many square pixels on the MIP means its finding. */
const SMALL_BOX = 900;
/** Coronal and sagittal slices begin by showing at least so much of the body's length. */
const LEAST_LENGTH_MM = 240;

/**
 * The ids of a viewer's elements. Slices without a plane show the viewer's plane, and are zoomed and moved together.
 * Those without a mode show the viewer's mode.
 * @typedef {object} Canvases
 * @property {string} mip
 * @property {{id: string, plane?: Plane, mode?: Mode}[]} slices
 * @property {string} probe The element that shows the values under the pointer.
 */

/** The pictures of one scan, and how the reader looks at them. */
export class Viewer {
  angle = 0;
  highestSuv = 8;
  /** @type {Plane} */
  plane = "axial";
  /** @type {Mode} The mode that the reader has chosen. Without a CT, the PET is shown whatever it is. */
  chosenMode = "fused";
  ctWindow = Object.keys(CT_WINDOWS)[0];
  showsMarks = true;
  /** @type {Ct | null} */
  ct = null;
  /** @type {Finding[]} */
  findings = [];
  /** @type {number | null} */
  selectedId = null;
  /** @type {ReferenceView[]} */
  references = [];
  /** @type {(finding: Finding) => string} */
  colourOf = siteColourOf;
  /** It is called when the reader has moved the crosshair. */
  onLook = () => {};
  /** It is called when anything else in the pictures may have moved. */
  onRedraw = () => {};
  /** @type {Set<Pane>} */
  #stale = new Set();
  #frame = 0;
  #player = 0;
  #probeOutput;
  #isSuvExact;

  /**
   * @param {PixelFacts} facts
   * @param {Pixels} pixels
   * @param {Canvases} canvases
   */
  constructor(facts, pixels, canvases) {
    this.grid = new Grid(facts);
    this.suv = pixels.suv;
    this.angleCount = facts.views.count;
    this.cursor = facts.shape.map((count) => count >> 1);
    this.#probeOutput = byId(canvases.probe);
    this.#isSuvExact = "exactFrom" in facts.suv;
    /** @type {Pane<Mip>} */
    this.mip = new Pane(canvases.mip, new Mip(this, facts.views, pixels.mips), this);
    const sharedCamera = { center: [0, 0], scale: 1 };
    /** @type {Pane<Slices>[]} */
    this.slices = canvases.slices.map(({ id, plane, mode }) => {
      return new Pane(id, new Slices(this, plane, mode), this, plane ? undefined : sharedCamera);
    });
    /** @type {Pane[]} */
    this.panes = [this.mip, ...this.slices];
    /** @type {Pane} The pane that the pointer was last over. */
    this.hovered = this.mip;
    if (facts.ct && pixels.ct) this.ct = new Ct(facts.ct, pixels.ct);
  }

  get isPlaying() {
    return this.#player !== 0;
  }

  /** @returns {Mode} */
  get mode() {
    return this.ct ? this.chosenMode : "pet";
  }

  get #shownSlices() {
    return this.slices.filter(({ isShown }) => isShown);
  }

  /** @param {number[]} voxel */
  suvAt(voxel) {
    return this.grid.contains(voxel) ? this.suv[this.grid.flatOf(voxel)] : null;
  }

  /** @param {Pane} pane */
  asSlices(pane) {
    return this.slices.find((slices) => slices === pane);
  }

  /**
   * Show another CT, or none.
   * @param {CtFacts | null} facts
   * @param {Uint8Array | null} bytes
   */
  replaceCt(facts, bytes) {
    this.ct = facts && bytes && new Ct(facts, bytes);
    for (const pane of this.slices) pane.forgetImage();
    this.redraw();
  }

  /** Draw some panes with the next frame, and all that move with them. */
  redraw(panes = this.panes) {
    for (const pane of this.panes) if (panes.some(({ camera }) => camera === pane.camera)) this.#stale.add(pane);
    this.#frame ||= requestAnimationFrame(() => this.drawNow());
    this.onRedraw();
  }

  drawNow() {
    cancelAnimationFrame(this.#frame);
    this.#frame = 0;
    for (const pane of this.#stale) pane.draw(this.findings);
    this.#stale.clear();
  }

  /**
   * Move the crosshair.
   * @param {number[]} voxel
   * @param {Pane | null} from The pane that the reader did it in, which does not move.
   */
  lookAt(voxel, from = null) {
    this.putCrosshair(voxel.map((index, axis) => clamp(index, 0, this.grid.shape[axis] - 1)));
    for (const pane of this.panes.filter(({ camera, isShown }) => isShown && camera !== from?.camera)) {
      pane.keepInSight(this.cursor, pane === this.mip || from ? 0 : 0.2);
    }
    this.onLook();
    this.redraw();
  }

  /**
   * Put the crosshair anywhere, even outside the scan, and move no picture.
   * @param {number[]} voxel
   */
  putCrosshair(voxel) {
    const mm = this.grid.toWorld(voxel);
    this.cursor = voxel;
    for (const { id, picture } of this.slices) setText(byId(`${id}-at`), `${fixed(mm[picture.through], 0)} mm`);
    this.probe(voxel);
  }

  /**
   * Show the values of a voxel.
   * @param {number[]} voxel
   */
  probe(voxel) {
    const [suv, hu] = [this.suvAt(voxel), this.ct?.huAt(voxel) ?? null];
    const suvWords = this.#isSuvExact ? `SUV ${fixed(suv, 2)}` : `SUV ≈ ${fixed(suv, 1)}`;
    const huWords = hu === null ? "" : ` · ≈ ${hu} HU`;
    setText(this.#probeOutput, suv === null ? "" : suvWords + huWords);
  }

  /** @param {number} angle */
  turn(angle) {
    this.angle = ((angle % this.angleCount) + this.angleCount) % this.angleCount;
    inputById("angle").max = String(this.angleCount - 1);
    inputById("angle").valueAsNumber = this.angle;
    setText(byId("angle-text"), `${Math.round((360 * this.angle) / this.angleCount)}°`);
    this.redraw([this.mip]);
  }

  play(isOn = !this.isPlaying) {
    clearInterval(this.#player);
    this.#player = isOn ? setInterval(() => this.turn(this.angle + 1), TURN_MS / this.angleCount) : 0;
    setText(byId("play"), isOn ? "Stop" : "Rotate");
  }

  /**
   * Move through the slices of the pane under the pointer, or else of the first one. The CT alone goes by its own slices.
   * @param {number} steps
   */
  scroll(steps) {
    const pane = this.#shownSlices.find((slices) => slices === this.hovered) ?? this.#shownSlices[0];
    if (!pane) return;
    const { through, slice, mode } = pane.picture;
    const size = this.ct && mode === "ct" ? Math.min(1, this.ct.step[through]) : 1;
    for (const other of this.slices) if (other.camera === pane.camera) other.sketch = null;
    this.lookAt(this.cursor.with(through, (size < 1 ? this.cursor[through] : slice) + steps * size), pane);
  }

  /** @param {Mode} mode */
  setMode(mode) {
    this.chosenMode = mode;
    selectById("mode").value = mode;
    this.redraw();
  }

  /** @param {number} suv */
  setHighestSuv(suv) {
    this.highestSuv = suv;
    inputById("window").valueAsNumber = Math.log10(suv);
    setText(byId("window-text"), `0–${suv.toFixed(suv < 10 ? 1 : 0)}`);
    this.redraw();
  }

  /** @param {number} factor */
  zoomSlices(factor) {
    const oneOfEachCamera = new Map(this.#shownSlices.map((pane) => [pane.camera, pane]));
    for (const pane of oneOfEachCamera.values()) pane.zoom(factor);
    this.redraw();
  }

  /** Show each picture whole. Of the panes that move together, the first sets the scale. */
  fit() {
    for (const pane of this.panes.toReversed()) pane.fit();
    this.redraw();
  }

  /**
   * Begin anew in the panes that are shown now.
   * @param {boolean} comesCloser Whether coronal and sagittal slices show the body's width, and not its whole length.
   */
  arrange(comesCloser) {
    for (const pane of this.panes) pane.sketch = null;
    this.fit();
    const widthMm = this.grid.shape[0] * this.grid.spacing[0];
    for (const pane of this.#shownSlices.filter(({ picture }) => comesCloser && picture.plane !== "axial")) {
      pane.scale = Math.min(pane.size[0] / widthMm, pane.size[1] / LEAST_LENGTH_MM);
    }
    this.lookAt(this.cursor);
  }

  /**
   * The finding that a click means. One that counts comes before one that does not.
   * @param {Pane} pane
   * @param {number[]} point
   */
  findingAt(pane, point) {
    const findings = this.findings.toSorted((first, second) => Number(second.counts) - Number(first.counts));
    /** @param {Finding} finding */
    const isMarkerThere = (finding) => {
      return !finding.figures && pane.picture.shows(finding) && distance(pane.placeOf(finding), point) <= MARKER_RADIUS;
    };
    const found = this.holding(pane.voxelAt(point), findings) ?? findings.find(isMarkerThere);
    return found ?? (pane === this.mip && this.showsMarks ? this.#smallestBoxAt(point, findings) : undefined);
  }

  /**
   * The first of some findings that has a voxel.
   * @param {number[]} voxel
   * @param {Finding[]} findings
   */
  holding(voxel, findings) {
    if (!this.grid.contains(voxel)) return undefined;
    const flat = this.grid.flatOf(voxel);
    return findings.find(({ runs }) => this.grid.outlineOf(runs).voxels.includes(flat));
  }

  /**
   * @param {number[]} point
   * @param {Finding[]} findings
   */
  #smallestBoxAt([x, y], findings) {
    const boxes = findings.map((finding) => {
      const [left, top, right, bottom] = this.mip.picture.boxOf(this.mip, finding);
      const isHit = left <= x && x <= right && top <= y && y <= bottom;
      return { finding, area: isHit ? (right - left) * (bottom - top) : Infinity };
    });
    return boxes.filter(({ area }) => area < SMALL_BOX).sort((first, second) => first.area - second.area)[0]?.finding;
  }
}
