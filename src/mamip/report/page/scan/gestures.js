// Turns what the reader does on a picture into edits.
/** @import { Point } from "#page/protocol.js" */
/** @import { Press } from "#page/scan/drags.js" */
/** @import { Pane } from "#page/scan/pane.js" */
/** @import { Reviewing } from "#page/scan/reviewing.js" */
/** @import { Finding } from "#page/scan/types.js" */
/** @import { Workstation } from "#page/scan/workstation.js" */
import { inputById } from "#page/common/dom.js";
import { sayFault } from "#page/common/messages.js";
import { distance } from "#page/common/numbers.js";
import { ERASING, GUIDE } from "#page/scan/colours.js";
import { drawBox, drawLine, sketching } from "#page/scan/drags.js";
import { pointOf } from "#page/scan/findings.js";

/** Under this SUV is the air round the body. */
const LEAST_SUV = 0.05;

export const brushRadiusMm = () => inputById("brush-mm").valueAsNumber / 2;

/**
 * Note which finding a gesture begins on. What is done at its end goes to that one, whatever is selected by then.
 * @param {Workstation} station
 */
function onSelected(station) {
  /** @type {Finding | undefined} */
  let finding;
  let { seen } = station;
  station.turns.take(() => {
    [finding, seen] = [station.findings.selected, station.seen];
  });
  /**
   * @param {(finding: Finding, options: {seen: number}) => unknown} action
   * @returns {Promise<unknown>}
   */
  return (action) => new Promise((resolve) => station.turns.take(() => resolve(finding && action(finding, { seen }))));
}

/**
 * The centre of a voxel in mm, or null after saying that nothing is there.
 * @param {Reviewing} station
 * @param {number[]} index
 */
function uptakeAt({ viewer }, index) {
  const voxel = index.map(Math.round);
  if ((viewer.suvAt(voxel) ?? 0) >= LEAST_SUV) return viewer.grid.toWorld(voxel);
  sayFault("There is no uptake there.");
  return null;
}

/** @type {Press} */
export function adding(station, pane, point) {
  addAt(station, pane.voxelAt(point));
  return {};
}

/**
 * @param {Reviewing} station
 * @param {number[]} voxel
 */
export function addAt(station, voxel) {
  const mm = uptakeAt(station, voxel);
  if (mm) station.turns.take(() => (station.review.isLive ? station.add(mm) : mark(station, mm)));
}

/**
 * On disk, a point inside a finding means that finding, and any other gets a marker.
 * @param {Reviewing} station
 * @param {Point} mm
 */
function mark(station, mm) {
  const { viewer, findings } = station;
  const unmerged = findings.all.filter(({ merged_into }) => !merged_into);
  const countingFirst = unmerged.sort((first, second) => Number(second.counts) - Number(first.counts));
  const known = viewer.holding(viewer.grid.toVoxel(mm), countingFirst);
  if (!known) return station.add(mm);
  station.select(known.id);
  station.decide("accepted");
}

/** @type {Press<Workstation>} */
export function movingPoint(station, pane, point) {
  const point_mm = uptakeAt(station, pane.voxelAt(point));
  if (!point_mm) return {};
  onSelected(station)(async ({ id }) => {
    const { outcome } = await station.findings.expecting(
      [id],
      "accepted",
      station.edit({ kind: "move", id, point_mm }),
    );
    if (outcome === "done" && station.findings.selectedId === id) station.select(id);
  });
  return {};
}

/** @type {Press<Workstation>} */
export function merging(station, pane, point) {
  const other = station.viewer.findingAt(pane, point);
  station.turns.take(() => station.mergeWith(other));
  return {};
}

/**
 * The stroke is drawn while the pointer moves, is sent on release, and stays until Python has answered.
 * @param {"paint" | "erase"} kind
 * @returns {Press<Workstation>}
 */
export const brushing = (kind) => (station, anyPane, start) => {
  const { viewer } = station;
  const pane = viewer.asSlices(anyPane);
  if (!pane) {
    sayFault("The brush and the eraser work on the slices.");
    return {};
  }
  const [finish, radiusMm] = [onSelected(station), brushRadiusMm()];
  const flatAxis = inputById("brush-ball").checked ? null : pane.picture.through;
  /** @type {Set<number>} */
  const swept = new Set();
  const colour = kind === "paint" ? GUIDE : ERASING;
  const drawStroke = () => pane.stroke(colour, 2, (path) => pane.picture.traceEdges(pane, path, swept));
  let lastMm = pane.inPlane(start);
  /** @param {number[]} point */
  const move = (point) => {
    const mm = pane.inPlane(point);
    for (const center of pointsAlong(lastMm, mm, Math.max(radiusMm / 2, 1))) {
      for (const flat of viewer.grid.underBrush(pane.picture.voxelAt(center), radiusMm, flatAxis)) swept.add(flat);
    }
    lastMm = mm;
  };
  const cancel = () => {
    pane.strokes.delete(drawStroke);
    viewer.redraw([pane]);
  };
  const release = () => {
    const runs = viewer.grid.runsOf(swept);
    finish(({ id }, options) => runs.length && station.edit({ kind, id, runs }, options)).then(cancel);
  };
  pane.strokes.add(drawStroke);
  move(start);
  return { move, release, cancel };
};

/**
 * Points up to the end of a line, no further apart than a step.
 * @param {number[]} from
 * @param {number[]} to
 * @param {number} step
 */
function pointsAlong(from, to, step) {
  const count = Math.max(Math.ceil(distance(from, to) / step), 1);
  return Array.from({ length: count }, (_, n) => from.map((mm, axis) => mm + ((to[axis] - mm) * (n + 1)) / count));
}

/** @type {Press<Workstation>} */
export function splitting(station, pane, start) {
  const { picture } = pane;
  const { grid } = station.viewer;
  const finish = onSelected(station);
  return sketching(pane, start, drawLine, (fromMm, toMm) => {
    const [from_mm, to_mm] = [fromMm, toMm].map((mm) => grid.toWorld(picture.unproject(mm)));
    const origin = grid.toWorld([0, 0, 0]);
    const along = /** @type {Point} */ (grid.toWorld(picture.depth).map((mm, axis) => mm - origin[axis]));
    finish((finding, options) => {
      if (picture.shows(finding)) station.edit({ kind: "split", id: finding.id, from_mm, to_mm, along }, options);
      else sayFault(`This slice does not show lesion ${finding.id}, so the line does not cross it.`);
    });
  });
}

/** @type {Press<Workstation>} */
export function boxing(station, pane, start) {
  const { picture } = pane;
  return sketching(pane, start, drawBox, (fromMm, toMm) => {
    const inBox = station.findings.listed.filter((finding) => {
      const mm = picture.project(station.viewer.grid.toVoxel(pointOf(finding)));
      return picture.shows(finding) && mm.every((at, n) => (at - fromMm[n]) * (at - toMm[n]) <= 0);
    });
    station.turns.take(() => station.acceptOpen(inBox.flatMap(({ id }) => station.findings.get(id) ?? [])));
  });
}

/**
 * @param {string} organ
 * @returns {Press<Workstation>}
 */
export const placingSphere = (organ) => (station, pane, point) => {
  const { grid } = station.viewer;
  const voxel = pane.voxelAt(point).map(Math.round);
  if (!grid.contains(voxel)) sayFault("That is outside the scan.");
  else station.turns.take(() => station.edit({ kind: "reference", organ, point_mm: grid.toWorld(voxel) }));
  return {};
};
