/** @import { PlacedGrid } from "#page/common/types.js" */
/** @import { Layer, Pane, Picture } from "#page/scan/pane.js" */
/** @import { Finding, Mode, Plane } from "#page/scan/types.js" */
/** @import { Viewer } from "#page/scan/viewer.js" */
import { CT_WINDOWS, ctGreys, PET_GREYS, PET_OVERLAY, REFERENCE, shadeOf, TO_DECIDE } from "#page/scan/colours.js";
import { isToDecide } from "#page/scan/findings.js";
import { NEIGHBOURS } from "#page/scan/pane.js";

/** Each plane's axes run to the right, down or up, and through the slices. Its sides are left, right, top and bottom. */
const PLANES = {
  axial: { axes: [0, 1, 2], sides: [..."RLAP"] },
  coronal: { axes: [0, 2, 1], sides: [..."RLSI"] },
  sagittal: { axes: [1, 2, 0], sides: [..."APSI"] },
};
/** A lesion's tint is this faint, so that the uptake and the CT still show through it. */
const TINT = "30";

/**
 * The slices across one axis. The patient's left is on the right of a view from the front or from below.
 * @implements {Picture}
 */
export class Slices {
  #viewer;
  #grid;
  #fixedPlane;
  #fixedMode;

  /**
   * @param {Viewer} viewer
   * @param {Plane} [plane] By default it is the viewer's.
   * @param {Mode} [mode] By default it is the viewer's.
   */
  constructor(viewer, plane, mode) {
    this.#viewer = viewer;
    this.#grid = viewer.grid;
    this.#fixedPlane = plane;
    this.#fixedMode = mode;
  }

  get plane() {
    return this.#fixedPlane ?? this.#viewer.plane;
  }

  get mode() {
    return this.#fixedMode ?? this.#viewer.mode;
  }

  get across() {
    return PLANES[this.plane].axes[0];
  }

  get down() {
    return PLANES[this.plane].axes[1];
  }

  get through() {
    return PLANES[this.plane].axes[2];
  }

  get sides() {
    return PLANES[this.plane].sides;
  }

  get depth() {
    return [0, 1, 2].map((axis) => Number(axis === this.through));
  }

  get fieldMm() {
    return [this.across, this.down].map((axis) => this.#grid.shape[axis] * this.#grid.spacing[axis]);
  }

  get isDark() {
    return this.mode !== "pet";
  }

  get state() {
    return [this.#viewer.cursor[this.through], this.plane, this.mode, this.#viewer.ctWindow];
  }

  get #downSign() {
    return this.down === 2 ? -1 : 1;
  }

  get slice() {
    return Math.round(this.#viewer.cursor[this.through]);
  }

  get isImaged() {
    return isWithin(this.slice, this.#grid.shape[this.through]);
  }

  /** @param {number[]} voxel */
  project(voxel) {
    const { spacing } = this.#grid;
    return [voxel[this.across] * spacing[this.across], this.#downSign * voxel[this.down] * spacing[this.down]];
  }

  /** @param {number[]} mm */
  unproject([x, y]) {
    const voxel = [...this.#viewer.cursor];
    voxel[this.across] = x / this.#grid.spacing[this.across];
    voxel[this.down] = (this.#downSign * y) / this.#grid.spacing[this.down];
    return voxel;
  }

  /** @param {number[]} mm */
  voxelAt(mm) {
    return this.unproject(mm);
  }

  /** @param {Finding} finding */
  shows(finding) {
    if (!finding.figures) return Math.abs(this.#grid.toVoxel(finding.point_mm)[this.through] - this.slice) <= 1;
    const { low, high } = this.#grid.outlineOf(finding.runs);
    return low[this.through] <= this.slice && this.slice <= high[this.through];
  }

  layers() {
    const { mode } = this;
    return [...(mode === "pet" ? [] : this.#ctLayer()), ...(mode === "ct" ? [] : this.#petLayer())];
  }

  /**
   * @param {Pane} pane
   * @param {Finding[]} findings
   */
  drawMarks(pane, findings) {
    for (const finding of findings) {
      if (isToDecide(finding)) this.#drawEquivocal(pane, finding);
      else this.#drawOutline(pane, finding);
    }
  }

  /** @param {Pane} pane */
  drawReferences(pane) {
    for (const { name, sphere } of this.#viewer.references) {
      if (sphere) this.#drawSphere(pane, name, this.#grid.toVoxel(sphere.center_mm), sphere.diameter_mm / 2);
    }
  }

  /**
   * Trace the edges of some voxels in this slice, so that what is drawn is what is saved.
   * @param {Pane} pane
   * @param {CanvasPath} path
   * @param {Iterable<number>} voxels
   * @param {CanvasPath} [area] It gets a square for each of them.
   */
  traceEdges(pane, path, voxels, area) {
    const { across, down, through, slice } = this;
    const grid = this.#grid;
    const [x0, y0] = pane.toScreen([0, 0, 0]);
    const [dx, dy] = this.project([1, 1, 1]).map((mm) => mm * pane.scale);
    const inSlice = new Set();
    for (const flat of voxels) if (grid.indexOf(flat, through) === slice) inSlice.add(flat);
    for (const flat of inSlice) {
      const [column, row] = [grid.indexOf(flat, across), grid.indexOf(flat, down)];
      area?.rect(x0 + (column - 0.5) * dx, y0 + (row - 0.5) * dy, dx, dy);
      for (const [right, below] of NEIGHBOURS) {
        const isImaged = isWithin(column + right, grid.shape[across]) && isWithin(row + below, grid.shape[down]);
        if (isImaged && inSlice.has(flat + right * grid.strides[across] + below * grid.strides[down])) continue;
        path.moveTo(x0 + (column + (right - below) / 2) * dx, y0 + (row + (below - right) / 2) * dy);
        path.lineTo(x0 + (column + (right + below) / 2) * dx, y0 + (row + (below + right) / 2) * dy);
      }
    }
  }

  /**
   * A lesion that counts is tinted. Any other finding has a dashed outline.
   * @param {Pane} pane
   * @param {Finding} finding
   */
  #drawOutline(pane, finding) {
    const { voxels } = this.#grid.outlineOf(finding.runs);
    const [edges, area] = [new Path2D(), finding.counts ? new Path2D() : undefined];
    const colour = pane.colourOf(finding);
    this.traceEdges(pane, edges, voxels, area);
    pane.context.fillStyle = colour + TINT;
    if (area) pane.context.fill(area);
    pane.casedStroke(edges, colour, finding.id === this.#viewer.selectedId ? 2.2 : 1.2, !finding.counts);
  }

  /**
   * The outline is thin, so that the reader can see the faint uptake that they are asked about.
   * @param {Pane} pane
   * @param {Finding} finding
   */
  #drawEquivocal(pane, finding) {
    const { voxels, low, high } = this.#grid.outlineOf(finding.runs);
    const corners = [low.map((index) => index - 2), high.map((index) => index + 2)];
    const box = corners.flatMap((corner) => pane.toScreen(corner));
    pane.stroke(TO_DECIDE, 1, (path) => this.traceEdges(pane, path, voxels));
    pane.ringEquivocal(finding, box);
  }

  /**
   * @param {Pane} pane
   * @param {string} name
   * @param {number[]} center
   * @param {number} radiusMm
   */
  #drawSphere(pane, name, center, radiusMm) {
    const awayMm = Math.abs(center[this.through] - this.slice) * this.#grid.spacing[this.through];
    if (awayMm >= radiusMm) return;
    const radius = Math.sqrt(radiusMm ** 2 - awayMm ** 2) * pane.scale;
    const [x, y] = pane.toScreen(center);
    pane.circle(REFERENCE, 1.2, [x, y], radius);
    pane.write(name, [x, y - radius - 8], REFERENCE);
  }

  #ctLayer() {
    const { ct, ctWindow, cursor } = this.#viewer;
    if (!ct) return [];
    const { bytes } = ct;
    const greys = ctGreys(ct.hu, CT_WINDOWS[ctWindow]);
    return this.#layer(ct, ct.strides, ct.indexAt(cursor[this.through], this.through), (at) => greys[bytes[at]]);
  }

  #petLayer() {
    const { suv, highestSuv } = this.#viewer;
    const colours = this.mode === "pet" ? PET_GREYS : PET_OVERLAY;
    const placed = { origin: [0, 0, 0], step: [1, 1, 1], shape: this.#grid.shape };
    return this.#layer(placed, this.#grid.strides, this.slice, (at) => colours[shadeOf(suv[at], highestSuv)]);
  }

  /**
   * One slice of a volume, or none if the volume does not reach there.
   * @param {PlacedGrid} placed
   * @param {number[]} strides
   * @param {number} slice
   * @param {(flat: number) => number} colourAt
   * @returns {Layer[]}
   */
  #layer({ origin, step, shape }, strides, slice, colourAt) {
    if (!isWithin(slice, shape[this.through])) return [];
    const [width, height] = [shape[this.across], shape[this.down]];
    const [toRight, toBelow, start] = [strides[this.across], strides[this.down], slice * strides[this.through]];
    /** @param {Uint32Array} pixels */
    const fill = (pixels) => {
      for (let row = 0, n = 0; row < height; row++) {
        for (let column = 0; column < width; column++) pixels[n++] = colourAt(start + row * toBelow + column * toRight);
      }
    };
    return [{ size: [width, height], firstMm: this.project(origin), stepsMm: this.project(step), fill }];
  }
}

/**
 * @param {number} index
 * @param {number} count
 */
const isWithin = (index, count) => index >= 0 && index < count;
