import assert from "node:assert/strict";
import { test } from "node:test";
import { Turns } from "#page/common/turns.js";
import { Findings } from "#page/scan/findings.js";
import { typedThreshold } from "#page/scan/threshold-text.js";
import { lesion } from "./support.js";

function holding(...lesions) {
  const findings = new Findings();
  findings.follow({ view: { lesions }, whole: true, removed: [] });
  return findings;
}
const idsIn = (findings) => findings.listed.map(({ id }) => id);

test("a decision that is on its way is no longer to check, until it is refused", async () => {
  const findings = holding(lesion(1), lesion(2, "accepted"), lesion(3));
  findings.selectedId = 3;
  const refused = findings.expecting([1], "rejected", Promise.resolve());
  assert.equal(findings.nextOpen().id, 3);
  findings.expecting([2], "unreviewed", new Promise(() => {}));
  assert.equal(findings.nextOpen().id, 2);
  await refused;
  assert.equal(findings.nextOpen().id, 1);
});

test("rows keep their order through an update, and a new one comes last", () => {
  const findings = holding(lesion(1, "proposed", { score: 0.5 }), lesion(2, "proposed", { score: 0.9 }));
  findings.sort(({ score }) => score, -1);
  const lesions = [lesion(3, "accepted", { score: 2 }), lesion(1, "accepted", { score: 1 })];
  findings.follow({ view: { lesions }, whole: false, removed: [] });
  assert.deepEqual(idsIn(findings), [2, 1, 3]);
});

test("a finding that is removed or merged is no longer selected", () => {
  for (const [lesions, removed] of [
    [[], [2]],
    [[lesion(2, "rejected", { merged_into: 1 })], []],
  ]) {
    const findings = holding(lesion(1), lesion(2));
    findings.selectedId = 2;
    findings.follow({ view: { lesions }, whole: false, removed });
    assert.deepEqual([findings.selectedId, idsIn(findings)], [null, [1]]);
  }
});

test("candidates are folded away, but for those that the reader is asked to look at", () => {
  const kinds = [{}, { found_only_by: "second_reader" }, { equivocal: true }];
  const findings = holding(...kinds.map((kind, n) => lesion(n + 1, "candidate", kind)));
  assert.deepEqual(idsIn(findings), [3, 2]);
  findings.showsCandidates = true;
  assert.deepEqual(idsIn(findings), [3, 1, 2]);
});

test("actions wait for a hold, in their order, also where one of them holds again", async () => {
  const [turns, done] = [new Turns(), []];
  let second;
  const first = turns.hold(async () => done.push("add"));
  turns.take(() => {
    second = turns.hold(async () => done.push("undo"));
  });
  turns.take(() => done.push("reject"));
  assert.deepEqual(done, ["add"]);
  await first;
  await second;
  assert.deepEqual(done, ["add", "undo", "reject"]);
});

test("a threshold is a positive number, as people type it", () => {
  const typed = ["50", " 41,5 % ", ".5", "100"].map((text) => typedThreshold(text, "percent"));
  assert.deepEqual(typed, [50, 41.5, 0.5, 100]);
  assert.equal(typedThreshold("120", "suv"), 120);
  assert.equal(typedThreshold("40%", "suv"), null);
  for (const text of ["", " ", "0", "-4", "101", "4o", "1e1", "0x10", "4,5,6", "Infinity"]) {
    assert.equal(typedThreshold(text, "percent"), null, text);
  }
});

test("an equivocal candidate is to check, but is not accepted with the rest", () => {
  const lesions = [lesion(1), lesion(2, "candidate"), lesion(3, "candidate", { equivocal: true })];
  const findings = holding(...lesions);
  findings.selectedId = 1;
  assert.equal(findings.nextOpen().id, 3);
  assert.deepEqual(findings.acceptableAmong(findings.all), [lesions[0]]);
});

test("a finding changes its group only once the reader has left it, and a folded group is passed over", () => {
  const inLiver = { place: { site: "visceral", region: "liver" } };
  const findings = holding(lesion(1, "candidate", { equivocal: true }), lesion(2, "proposed", inLiver), lesion(3));
  Object.assign(findings, { groupOrder: ["ribs", "liver", "equivocal"], isByRegion: true, selectedId: 1 });
  const accepted = lesion(1, "accepted", { equivocal: true, undecided_status: "candidate" });
  findings.follow({ view: { lesions: [accepted] }, whole: false, removed: [] });
  assert.deepEqual(idsIn(findings), [3, 2, 1]);
  findings.selectedId = 2;
  assert.deepEqual(idsIn(findings), [1, 3, 2]);
  findings.folded.add("ribs");
  assert.deepEqual([findings.neighbour(-1).id, findings.inNeighbouringGroup(-1).id, findings.nextOpen().id], [2, 1, 3]);
});
