// The way from a place in one scan to the same place in the other.
/** @import { Warp } from "#page/comparison/types.js" */
import { clamp } from "#page/common/numbers.js";

/**
 * Where a point lies in the other scan. The warp is interpolated linearly.
 * @param {Warp} warp
 * @param {number[]} mm
 */
export function warped({ origin, step, shape, axes }, mm) {
  const at = mm.map((value, axis) => clamp((value - origin[axis]) / step[axis], 0, shape[axis] - 1));
  const moved = [...mm];
  for (let corner = 0; corner < 8; corner++) {
    const node = at.map((index, axis) => Math.floor(index) + ((corner >> axis) & 1));
    const weight = node.reduce((product, index, axis) => product * (1 - Math.abs(index - at[axis])), 1);
    if (!weight) continue;
    const flat = (node[0] * shape[1] + node[1]) * shape[2] + node[2];
    for (const axis of [0, 1, 2]) moved[axis] += weight * axes[axis][flat];
  }
  return moved;
}
