/** @import { GridFacts } from "#page/scan/types.js" */
/** @import { Runs } from "#page/protocol.js" */
import { transformed } from "#page/common/numbers.js";

/** @typedef {{voxels: Int32Array, low: number[], high: number[]}} Outline Flat indices, and their bounds. */

/**
 * The box round the body. A voxel is an index into it, with axes that run left, posterior and superior, and may lie
 * between whole numbers. "Flat" is a voxel's place in the box's array.
 */
export class Grid {
  /** @type {WeakMap<Runs, Outline>} */
  #outlines = new WeakMap();
  #facts;

  /** @param {GridFacts} facts */
  constructor(facts) {
    this.#facts = facts;
    this.shape = facts.shape;
    this.spacing = facts.spacing;
    this.first = facts.first;
    this.strides = [facts.shape[1] * facts.shape[2], facts.shape[2], 1];
  }

  /**
   * The place of a point, which may lie between voxels.
   * @param {number[]} mm
   */
  toIndex(mm) {
    return transformed(this.#facts.inverse, mm);
  }

  /** @param {number[]} mm */
  toVoxel(mm) {
    return this.toIndex(mm).map(Math.round);
  }

  /** @param {number[]} voxel */
  toWorld(voxel) {
    return transformed(this.#facts.affine, voxel);
  }

  /** @param {number[]} voxel */
  contains(voxel) {
    return voxel.every((index, axis) => index >= -0.5 && index < this.shape[axis] - 0.5);
  }

  /** @param {number[]} voxel */
  flatOf([i, j, k]) {
    return Math.round(i) * this.strides[0] + Math.round(j) * this.strides[1] + Math.round(k);
  }

  /**
   * @param {number} flat
   * @param {number} axis
   */
  indexOf(flat, axis) {
    return Math.floor(flat / this.strides[axis]) % this.shape[axis];
  }

  /**
   * The voxels of some runs, as far as they lie in the box.
   * @param {Runs} runs
   */
  outlineOf(runs) {
    const outline = this.#outlines.get(runs) ?? this.#decoded(runs);
    this.#outlines.set(runs, outline);
    return outline;
  }

  /**
   * @param {Iterable<number>} voxels Flat, and in any order.
   * @returns {Runs}
   */
  runsOf(voxels) {
    const { whole, first } = this.#facts;
    const runs = [];
    let last = -2;
    for (const flat of Int32Array.from(voxels).sort()) {
      const [i, j, k] = first.map((start, axis) => start + this.indexOf(flat, axis));
      const inWhole = (i * whole[1] + j) * whole[2] + k;
      if (inWhole === last + 1) runs[runs.length - 1]++;
      else runs.push(inWhole, 1);
      last = inWhole;
    }
    return runs;
  }

  /**
   * The voxels under a round brush, which always covers the one at its centre.
   * @param {number[]} center
   * @param {number} radiusMm
   * @param {number | null} flatAxis With an axis, the brush is a disc in the slice across it.
   */
  underBrush(center, radiusMm, flatAxis) {
    const middle = center.map(Math.round);
    const reach = this.spacing.map((mm, axis) => (axis === flatAxis ? 0 : Math.ceil(radiusMm / mm)));
    /** @type {(index: number, axis: number) => number} */
    const mmAway = (index, axis) => (axis === flatAxis ? 0 : (index - center[axis]) * this.spacing[axis]);
    const voxels = this.contains(middle) ? [this.flatOf(middle)] : [];
    for (let i = middle[0] - reach[0]; i <= middle[0] + reach[0]; i++) {
      for (let j = middle[1] - reach[1]; j <= middle[1] + reach[1]; j++) {
        for (let k = middle[2] - reach[2]; k <= middle[2] + reach[2]; k++) {
          const isCovered = Math.hypot(mmAway(i, 0), mmAway(j, 1), mmAway(k, 2)) <= radiusMm + 1e-6;
          if (isCovered && this.contains([i, j, k])) voxels.push(this.flatOf([i, j, k]));
        }
      }
    }
    return voxels;
  }

  /** @param {Runs} runs */
  #decoded(runs) {
    const { whole, first, thinning = [1, 1, 1] } = this.#facts;
    const [low, high, voxel] = [[...this.shape], [-1, -1, -1], [0, 0, 0]];
    const voxels = [];
    for (let n = 0; n < runs.length; n += 2) {
      for (let at = runs[n]; at < runs[n] + runs[n + 1]; at++) {
        voxel[0] = Math.round((Math.floor(at / whole[2] / whole[1]) - first[0]) / thinning[0]);
        voxel[1] = Math.round(((Math.floor(at / whole[2]) % whole[1]) - first[1]) / thinning[1]);
        voxel[2] = Math.round(((at % whole[2]) - first[2]) / thinning[2]);
        if (!this.contains(voxel)) continue;
        voxels.push(this.flatOf(voxel));
        for (let axis = 0; axis < 3; axis++) {
          low[axis] = Math.min(low[axis], voxel[axis]);
          high[axis] = Math.max(high[axis], voxel[axis]);
        }
      }
    }
    return { voxels: Int32Array.from(voxels), low, high };
  }
}
