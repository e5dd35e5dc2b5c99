// What dragging does with the tools that change nothing.
/** @import { Pane } from "#page/scan/pane.js" */
/** @import { Drag } from "#page/scan/types.js" */
/** @import { Reviewing } from "#page/scan/reviewing.js" */
import { say } from "#page/common/messages.js";
import { distance } from "#page/common/numbers.js";
import { GUIDE } from "#page/scan/colours.js";

/**
 * @template {Reviewing} [Scan=Reviewing]
 * @typedef {(station: Scan, pane: Pane, start: number[]) => Drag} Press
 */

/** A pointer that has moved by no more pixels than this has clicked. */
export const CLICK_PIXELS = 4;

/** @type {Press} */
export function panning(_, pane, start) {
  const { center } = pane;
  return {
    move(point) {
      pane.center = center.map((mm, n) => mm - (point[n] - start[n]) / pane.scale);
    },
  };
}

/** @type {Press} */
export function zooming(_, pane, start) {
  const { scale } = pane;
  return { move: (point) => pane.zoom((scale * Math.exp((start[1] - point[1]) / 150)) / pane.scale, start) };
}

/** @type {Press} */
export function looking(station, pane, start) {
  const { viewer } = station;
  if (pane === viewer.mip) return turning(station, pane, start);
  const [finding, voxel] = [viewer.findingAt(pane, start), pane.voxelAt(start)];
  if (finding) station.turns.take(() => station.select(finding.id, { goesThere: false }));
  if (viewer.grid.contains(voxel)) viewer.lookAt(voxel, pane);
  return { move: (point) => viewer.lookAt(pane.voxelAt(point), pane) };
}

/**
 * A click on a MIP that is playing only stops it.
 * @type {Press}
 */
function turning(station, pane, start) {
  const { viewer } = station;
  const { angle } = viewer;
  let isClick = !viewer.isPlaying;
  viewer.play(false);
  return {
    move(point) {
      isClick &&= Math.abs(point[0] - start[0]) <= CLICK_PIXELS;
      if (!isClick) viewer.turn(angle + Math.round(((start[0] - point[0]) * viewer.angleCount) / 500));
    },
    release(point) {
      if (!isClick) return;
      const [finding, voxel] = [viewer.findingAt(pane, point), pane.voxelAt(point)];
      if (finding) station.turns.take(() => station.select(finding.id));
      else if (viewer.grid.contains(voxel)) viewer.lookAt(voxel);
    },
  };
}

/** @type {Press} */
export function measuring(_, pane, start) {
  const fromMm = pane.inPlane(start);
  return {
    move(point) {
      const toMm = pane.inPlane(point);
      const length = `${distance(fromMm, toMm).toFixed(1)} mm`;
      say(length);
      pane.sketch = () => {
        const [x, y] = pane.onScreen(toMm);
        drawLine(pane, pane.onScreen(fromMm), [x, y]);
        pane.write(length, [x + 12, y - 12], GUIDE, { align: "left", isBacked: true });
      };
    },
  };
}

/**
 * A line or a box that follows the pointer, and whose ends stay in place when the picture is moved.
 * @param {Pane} pane
 * @param {number[]} start
 * @param {typeof drawLine} draw
 * @param {(fromMm: number[], toMm: number[]) => void} finish
 * @returns {Drag}
 */
export function sketching(pane, start, draw, finish) {
  const fromMm = pane.inPlane(start);
  const cancel = () => {
    pane.sketch = null;
  };
  return {
    cancel,
    move(point) {
      const toMm = pane.inPlane(point);
      pane.sketch = () => draw(pane, pane.onScreen(fromMm), pane.onScreen(toMm));
    },
    release(point) {
      cancel();
      if (distance(point, start) > CLICK_PIXELS) finish(fromMm, pane.inPlane(point));
    },
  };
}

/**
 * @param {Pane} pane
 * @param {number[]} from
 * @param {number[]} to
 */
export function drawLine(pane, from, to) {
  pane.stroke(GUIDE, 1.5, (path) => {
    path.moveTo(from[0], from[1]);
    path.lineTo(to[0], to[1]);
  });
}

/** @type {typeof drawLine} */
export function drawBox(pane, from, to) {
  pane.stroke(GUIDE, 1.5, (path) => path.rect(from[0], from[1], to[0] - from[0], to[1] - from[1]));
}
