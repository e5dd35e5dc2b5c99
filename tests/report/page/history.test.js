import assert from "node:assert/strict";
import { test } from "node:test";
import { History } from "#page/comparison/history.js";

/** A journal that keeps its steps as Python does, and notes in `taken` which of them it takes back. */
function journal(taken) {
  const steps = { undo: [], redo: [] };
  const made = { progress: { seen: 0, undo: null, redo: null } };
  const answer = () => {
    made.progress = { seen: made.progress.seen + 1, undo: steps.undo.at(-1), redo: steps.redo.at(-1) };
    return { outcome: "done" };
  };
  made.make = async (name) => steps.undo.push(name) && answer();
  made.review = {
    async edit({ kind }) {
      steps[kind === "undo" ? "redo" : "undo"].push(steps[kind].at(-1));
      taken.push(`${kind} ${steps[kind].pop()}`);
      return answer();
    },
  };
  return made;
}

test("steps in several journals are undone and redone in their order", async () => {
  const taken = [];
  const [scan, links] = [journal(taken), journal(taken)];
  const history = new History(() => [scan, links]);
  await history.record(scan, () => scan.make("a"));
  await history.record(links, () => links.make("b"));
  await history.record(scan, () => scan.make("c"));
  await history.record(links, async () => ({ outcome: "done", message: "That changes nothing." }));
  for (const kind of ["undo", "undo", "redo", "undo", "undo"]) await history.takeBack(kind);
  assert.deepEqual(taken, ["undo c", "undo b", "redo b", "undo b", "undo a"]);
  assert.equal((await history.takeBack("undo")).outcome, "refused");
});
