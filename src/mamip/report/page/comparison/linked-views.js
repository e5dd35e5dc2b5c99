/** @import { Side, Warp } from "#page/comparison/types.js" */
/** @import { Viewer } from "#page/scan/viewer.js" */
import { distance } from "#page/common/numbers.js";
import { warped } from "#page/comparison/warp.js";

/** Up to this far from two matched lesions, their own places correct the registration. */
const CORRECTED_MM = 60;

/** Keeps two scans' pictures at one scale and one angle, with the crosshair on the same place of the body. */
export class LinkedViews {
  #viewers;
  #warps;
  /** @type {number[][] | null} The same place in each scan, in mm, if two matched lesions say so. */
  #matched = null;
  /** @type {number[][]} The voxel of each scan that the MIPs are aligned by. */
  #middles;
  #isFollowing = false;

  /**
   * @param {Viewer[]} viewers The earlier scan's and the later one's.
   * @param {Warp[]} warps From the earlier scan to the later one, and back.
   */
  constructor(viewers, warps) {
    const [earlier, later] = viewers;
    const middle = later.grid.shape.map((count) => (count - 1) / 2);
    this.#viewers = viewers;
    this.#warps = warps;
    this.#middles = [earlier.grid.toIndex(warped(warps[1], later.grid.toWorld(middle))), middle];
    for (const side of /** @type {Side[]} */ ([0, 1])) {
      viewers[side].onLook = () => this.#once(() => this.#followCrosshair(side));
      viewers[side].onRedraw = () => this.#once(() => this.#followCameras(side));
    }
  }

  unlink() {
    for (const viewer of this.#viewers) Object.assign(viewer, { onLook() {}, onRedraw() {} }).play(false);
  }

  /** Show the longer scan whole, and the other at the same scale. */
  arrange() {
    const [earlierMm, laterMm] = this.#viewers.map(({ mip }) => mip.picture.fieldMm[1]);
    this.#viewers[earlierMm > laterMm ? 0 : 1].arrange(true);
  }

  /** @param {number[][] | null} places */
  setMatched(places) {
    this.#matched = places;
  }

  /**
   * Say where a point of one scan lies in the other.
   * @param {Side} side
   * @param {number[]} mm
   */
  inOther(side, mm) {
    const there = warped(this.#warps[side], mm);
    if (!this.#matched) return there;
    const [lesion, partner] = [this.#matched[side], this.#matched[1 - side]];
    const [registered, share] = [warped(this.#warps[side], lesion), 1 - distance(mm, lesion) / CORRECTED_MM];
    return there.map((at, axis) => at + Math.max(share, 0) * (partner[axis] - registered[axis]));
  }

  /**
   * The follower's own changes must not lead in their turn.
   * @param {() => void} follow
   */
  #once(follow) {
    if (this.#isFollowing) return;
    this.#isFollowing = true;
    follow();
    this.#isFollowing = false;
  }

  /** @param {Side} side */
  #followCrosshair(side) {
    const [leader, follower] = [this.#viewers[side], this.#viewers[1 - side]];
    follower.putCrosshair(follower.grid.toIndex(this.inOther(side, leader.grid.toWorld(leader.cursor))));
  }

  /** @param {Side} side */
  #followCameras(side) {
    const [leader, follower] = [this.#viewers[side], this.#viewers[1 - side]];
    const angle = Math.round((leader.angle * follower.angleCount) / leader.angleCount);
    if (angle !== follower.angle) follower.turn(angle);
    for (const [n, pane] of leader.panes.entries()) {
      const other = follower.panes[n];
      const [here, there] =
        pane === leader.mip ? [this.#middles[side], this.#middles[1 - side]] : [leader.cursor, follower.cursor];
      const [hereMm, thereMm] = [pane.picture.project(here), other.picture.project(there)];
      other.resize();
      other.scale = pane.scale;
      other.center = pane.center.map((mm, axis) => mm - hereMm[axis] + thereMm[axis]);
    }
    follower.redraw();
  }
}
