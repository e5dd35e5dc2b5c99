/** @import { MipFacts } from "#page/common/types.js" */
/** @import { Outline } from "#page/scan/grid.js" */
/** @import { Pane, Picture } from "#page/scan/pane.js" */
/** @import { Finding } from "#page/scan/types.js" */
/** @import { Viewer } from "#page/scan/viewer.js" */
import { sidesAt, suvOfBytes } from "#page/common/numbers.js";
import { CASING, PET_GREYS, SELECTED, shadeOf } from "#page/scan/colours.js";
import { isToCheck, isToDecide, labelOf } from "#page/scan/findings.js";

const BOX_MARGIN_MM = 4;
const MOST_LABELS = 25;
/** A lesion's tint is this strong, since it lies on black. */
const TINT = "c8";

/**
 * A lesion as it is seen from one angle, in the plane's mm.
 * @typedef {object} Silhouette
 * @property {Path2D} area
 * @property {number[][]} corners The first and the last of the box round it.
 */

/**
 * The rotating maximum-intensity projection.
 * @implements {Picture}
 */
export class Mip {
  isDark = false;
  isImaged = true;
  #viewer;
  #grid;
  #facts;
  #bytes;
  /** @type {WeakMap<Outline, Silhouette[]>} By angle. */
  #silhouettes = new WeakMap();

  /**
   * @param {Viewer} viewer
   * @param {MipFacts} facts
   * @param {Uint8Array} bytes
   */
  constructor(viewer, facts, bytes) {
    this.#viewer = viewer;
    this.#grid = viewer.grid;
    this.#facts = facts;
    this.#bytes = bytes;
    this.fieldMm = [facts.columns * facts.pixelMm, facts.rows * facts.pixelMm];
  }

  get #heading() {
    const radians = (2 * Math.PI * this.#viewer.angle) / this.#facts.count;
    return [Math.cos(radians), Math.sin(radians)];
  }

  get sides() {
    const [cos, sin] = this.#heading;
    return sidesAt(cos, sin);
  }

  get state() {
    return [this.#viewer.angle];
  }

  /** It is 1 mm long. */
  get depth() {
    const [cos, sin] = this.#heading;
    return [-sin, cos, 0].map((mm, axis) => mm / this.#grid.spacing[axis]);
  }

  /** @param {number[]} voxel */
  project(voxel) {
    const [cos, sin] = this.#heading;
    const [x, y, z] = voxel.map((index, axis) => (index - this.#facts.middle[axis]) * this.#grid.spacing[axis]);
    return [x * cos + y * sin, -z];
  }

  /** @param {number[]} mm */
  unproject([across, down]) {
    const [cos, sin] = this.#heading;
    return [across * cos, across * sin, -down].map(
      (mm, axis) => mm / this.#grid.spacing[axis] + this.#facts.middle[axis],
    );
  }

  /**
   * The voxel that gave the picture its value there, which is the hottest on the ray.
   * @param {number[]} mm
   */
  voxelAt(mm) {
    const { shape, spacing } = this.#grid;
    const [middle, depth] = [this.unproject(mm), this.depth];
    const reachMm = Math.hypot(shape[0] * spacing[0], shape[1] * spacing[1]) / 2;
    let [hottest, highest] = [[-1, -1, -1], -1];
    for (let alongMm = -reachMm; alongMm < reachMm; alongMm += spacing[0] / 2) {
      const voxel = middle.map((index, axis) => Math.round(index + alongMm * depth[axis]));
      const suv = this.#viewer.suvAt(voxel) ?? -1;
      if (suv > highest) [hottest, highest] = [voxel, suv];
    }
    return hottest;
  }

  shows() {
    return true;
  }

  layers() {
    const { rows, columns, pixelMm, stored } = this.#facts;
    const { angle, highestSuv } = this.#viewer;
    const mirror = angle < stored ? 1 : -1;
    const bytes = this.#bytes.subarray((angle % stored) * rows * columns);
    const greys = Uint32Array.from(suvOfBytes(this.#facts), (suv) => PET_GREYS[shadeOf(suv, highestSuv)]);
    /** @param {Uint32Array} pixels */
    const fill = (pixels) => {
      for (let n = 0; n < pixels.length; n++) pixels[n] = greys[bytes[n]];
    };
    const firstMm = [(mirror * (1 - columns) * pixelMm) / 2, ((1 - rows) * pixelMm) / 2];
    return [{ size: [columns, rows], firstMm, stepsMm: [mirror * pixelMm, pixelMm], fill }];
  }

  /**
   * The left, top, right and bottom of the box round a finding, on the screen.
   * @param {Pane} pane
   * @param {Finding} finding
   */
  boxOf(pane, finding) {
    return this.#silhouetteOf(finding).corners.flatMap((corner) => pane.onScreen(corner));
  }

  /**
   * @param {Pane} pane
   * @param {Finding[]} findings
   */
  drawMarks(pane, findings) {
    const { context } = pane;
    context.save();
    context.transform(pane.scale, 0, 0, pane.scale, .../** @type {[number, number]} */ (pane.onScreen([0, 0])));
    for (const finding of findings.filter(({ counts }) => counts)) {
      context.fillStyle = pane.colourOf(finding) + TINT;
      context.fill(this.#silhouetteOf(finding).area);
    }
    context.restore();
    for (const finding of findings) this.#drawBox(pane, finding, this.#viewer.findings.length <= MOST_LABELS);
    for (const finding of findings.filter(isToDecide)) pane.ringEquivocal(finding, this.boxOf(pane, finding));
  }

  /**
   * A lesion loses its box when it is accepted, so that the boxes show what is left to check.
   * @param {Pane} pane
   * @param {Finding} finding
   * @param {boolean} isLabelled
   */
  #drawBox(pane, finding, isLabelled) {
    const [left, top, right, bottom] = this.boxOf(pane, finding);
    const [isSelected, isRinged] = [finding.id === this.#viewer.selectedId, isToDecide(finding)];
    /** @param {CanvasPath} path */
    const trace = (path) => {
      path.rect(Math.floor(left) + 0.5, Math.floor(top) + 0.5, Math.ceil(right - left), Math.ceil(bottom - top));
    };
    if (isSelected) pane.stroke(SELECTED, 2.5, trace);
    else if (!finding.counts && !isRinged) pane.stroke(pane.colourOf(finding), 1, trace, true);
    else if (finding.counts && isToCheck(finding)) pane.stroke(`${CASING}a0`, 1, trace);
    if (!isRinged && (isSelected || isLabelled)) {
      pane.write(labelOf(finding), [right + 3, top + 3], isSelected ? SELECTED : CASING, {
        align: "left",
        halo: "#fff",
      });
    }
  }

  /** @param {Finding} finding */
  #silhouetteOf(finding) {
    const outline = this.#grid.outlineOf(finding.runs);
    const byAngle = this.#silhouettes.get(outline) ?? [];
    this.#silhouettes.set(outline, byAngle);
    byAngle[this.#viewer.angle] ??= this.#projected(outline);
    return byAngle[this.#viewer.angle];
  }

  /**
   * Mark the cells that an outline's voxels fall in, and join those of each row. A cell is as large as a voxel.
   * @param {Outline} outline
   * @returns {Silhouette}
   */
  #projected({ voxels, low, high }) {
    const grid = this.#grid;
    const [cos, sin] = this.#heading;
    const [cellMm, rowMm] = [Math.max(grid.spacing[0], grid.spacing[1]), grid.spacing[2]];
    const [perX, perY] = [(grid.spacing[0] * cos) / cellMm, (grid.spacing[1] * sin) / cellMm];
    const cells = voxels.map((flat) => Math.round(grid.indexOf(flat, 0) * perX + grid.indexOf(flat, 1) * perY));
    const [first, last] = [Math.min, Math.max].map((pick) => cells.reduce((a, b) => pick(a, b), cells[0] ?? 0));
    const width = last - first + 2; // an empty cell ends each row
    const isCovered = new Uint8Array(width * Math.max(high[2] - low[2] + 1, 0));
    for (let n = 0; n < cells.length; n++)
      isCovered[(high[2] - grid.indexOf(voxels[n], 2)) * width + cells[n] - first] = 1;
    const [left, top] = [this.project([0, 0, 0])[0] + (first - 0.5) * cellMm, this.project(high)[1] - rowMm / 2];
    const area = new Path2D();
    for (let start = isCovered.indexOf(1), end = 0; start >= 0; start = isCovered.indexOf(1, end)) {
      end = isCovered.indexOf(0, start);
      area.rect(
        left + (start % width) * cellMm,
        top + Math.floor(start / width) * rowMm,
        (end - start) * cellMm,
        rowMm,
      );
    }
    const [right, bottom] = [left + (width - 1) * cellMm, this.project(low)[1] + rowMm / 2];
    const corners = [
      [left - BOX_MARGIN_MM, top - BOX_MARGIN_MM],
      [right + BOX_MARGIN_MM, bottom + BOX_MARGIN_MM],
    ];
    return { area, corners };
  }
}
