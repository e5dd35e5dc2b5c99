import assert from "node:assert/strict";
import { test } from "node:test";
import { sidesAt } from "#page/common/numbers.js";
import { warped } from "#page/comparison/warp.js";
import { Grid } from "#page/scan/grid.js";
import { seeded } from "./support.js";

const BOX = { shape: [6, 5, 7], whole: [10, 9, 8], first: [2, 3, 1], spacing: [2, 2, 4] };

test("runs count voxels in the whole scan, the last axis fastest", () => {
  const grid = new Grid(BOX);
  const voxels = [grid.flatOf([1, 0, 3]), grid.flatOf([1, 0, 2]), grid.flatOf([0, 0, 0])];
  assert.deepEqual(grid.runsOf(voxels), [2 * 72 + 3 * 8 + 1, 1, 3 * 72 + 3 * 8 + 3, 2]);
});

test("any voxels come back from their runs", () => {
  const [grid, random] = [new Grid(BOX), seeded(1)];
  for (let round = 0; round < 50; round++) {
    const voxels = new Set(Array.from({ length: random(200) }, () => random(6 * 5 * 7)));
    assert.deepEqual(grid.outlineOf(grid.runsOf(voxels)).voxels, Int32Array.from(voxels).sort());
  }
});

test("an outline that leaves the box is cut, and does not come back in on the other side", () => {
  const { voxels, low, high } = new Grid(BOX).outlineOf([0, 10 * 9 * 8]);
  assert.deepEqual([...voxels], [...Array(6 * 5 * 7).keys()]);
  assert.deepEqual([...low, ...high], [0, 0, 0, 5, 4, 6]);
});

test("a brush is a disc or a ball in mm, and stays in the box", () => {
  const grid = new Grid(BOX);
  const count = (...brush) => new Set(grid.underBrush(...brush)).size;
  assert.equal(count([3, 2, 3], 4, 2), 13);
  assert.equal(count([3, 2, 3], 4, null), 15);
  assert.equal(count([0, 0, 0], 2, 2), 3);
  assert.equal(count([3.4, 2.4, 3], 0.5, 2), 1);
});

test("the patient's left is on the right of a MIP from the front", () => {
  assert.deepEqual([sidesAt(1, 0), sidesAt(0, 1), sidesAt(-0.7, 0.7)].flat(), ["R", "L", "A", "P", "LA", "RP"]);
});

test("a warp that is linear is reproduced between its nodes, and is constant beyond them", () => {
  const nodes = [0, 10].flatMap((x) => [0, 10].flatMap((y) => [0, 10].map((z) => [x, y, z])));
  const axes = [nodes.map(([x]) => x), nodes.map(([, , z]) => -z), nodes.map(() => 3)];
  const warp = { origin: [0, 0, 0], step: [10, 10, 10], shape: [2, 2, 2], axes };
  assert.deepEqual(warped(warp, [5, 2.5, 7.5]), [10, -5, 10.5]);
  assert.deepEqual(warped(warp, [50, 0, 0]), [60, 0, 3]);
});
