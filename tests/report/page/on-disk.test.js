import assert from "node:assert/strict";
import { test } from "node:test";
import { DiskReview as LinksOnDisk } from "#page/comparison/disk-review.js";
import { DiskReview } from "#page/scan/disk-review.js";
import { leftDrafts } from "#page/scan/left-drafts.js";
import { emptyShelf, lesion, scanView } from "./support.js";

const FACTS = { scan: "scan", title: "t", sites: { bone: "Bone" }, regions: { ribs: { site: "bone", words: "rib" } } };
const FIRST = scanView([lesion(1), lesion(2), lesion(3, "candidate")]);
const REVIEWED = scanView([lesion(1, "rejected"), lesion(2), lesion(3, "candidate")], { revision: 1 });

function tab(shelf, make = (download) => new DiskReview(FACTS, FIRST, shelf, download)) {
  const page = {};
  page.review = make((_, file) => Object.assign(page, { file }));
  page.review.start((update) => Object.assign(page, { update }));
  page.edit = (edit, options) => page.review.edit(edit, options);
  page.decide = (id, decision) => page.edit({ kind: "decide", ids: [id], decision });
  page.save = () => page.review.save().then(() => page.file);
  return page;
}
const decisionsIn = (file) => file.decisions.map(({ decision }) => decision);
const appliedAs = (file) => ({ scan: "scan", applied: [{ id: file.draft, saved: file.saved }] });

test("a file names every finding, has no outlines, and gives markers as points", async () => {
  const page = tab(emptyShelf());
  await page.decide(3, "accepted");
  const { lesion: id } = await page.edit({ kind: "add", point_mm: [1, 2, 3] });
  await page.edit({ kind: "remark", id, remarks: { site: "bone" } });
  await page.edit({ kind: "letter", fields: { conclusion: "Two" } });
  assert.equal((await page.edit({ kind: "paint", id: 1, runs: [0, 1] })).outcome, "refused");
  const file = await page.save();
  assert.deepEqual(decisionsIn(file), ["unreviewed", "unreviewed", "accepted"]);
  assert.deepEqual([file.added[0].point_mm, file.added[0].site], [{ left: 1, posterior: 2, superior: 3 }, "bone"]);
  assert.deepEqual([file.format, file.revision, file.letter], [2, 0, { conclusion: "Two", t_category: null }]);
  assert.ok(file.decisions.every((verdict) => !("runs" in verdict)));
});

test("the letters of a comment are undone as one, and Discard can be undone", async () => {
  const page = tab(emptyShelf());
  const comment = () => page.update.view.lesions[0].remarks.comment;
  for (const text of ["r", "ri", "rib"]) {
    await page.edit({ kind: "remark", id: 1, remarks: { comment: text } }, { gesture: "g" });
  }
  const comments = [];
  for (const kind of ["undo", "redo", "discard", "undo"]) {
    await page.edit({ kind });
    comments.push([comment(), page.update.progress.has_unsaved_edits]);
  }
  assert.deepEqual(comments.flat(), ["", false, "rib", true, "", false, "rib", true]);
});

test("two tabs add to one draft, and an undo leaves the other's edit alone", async () => {
  const shelf = emptyShelf();
  const [first, second] = [tab(shelf), tab(shelf)];
  await first.decide(1, "rejected");
  await first.decide(2, "rejected");
  await second.decide(2, "accepted");
  assert.equal((await first.edit({ kind: "undo" })).outcome, "refused");
  const files = [await first.save(), await second.save(), await tab(shelf).save()];
  for (const file of files) assert.deepEqual(decisionsIn(file), ["rejected", "accepted", "unreviewed"]);
  assert.equal(new Set(files.map(({ draft }) => draft)).size, 1);
});

test("a browser without storage still collects, and says so", async () => {
  const page = tab(() => assert.fail("forbidden"));
  assert.match((await page.decide(1, "rejected")).message, /cannot remember/);
  assert.ok(page.review.isAtRisk);
  assert.equal(decisionsIn(await page.save())[0], "rejected");
  assert.ok(!page.review.isAtRisk);
});

test("the next report offers only what was said after the applied file", async () => {
  const shelf = emptyShelf();
  const page = tab(shelf);
  await page.decide(1, "rejected");
  await page.edit({ kind: "add", point_mm: [1, 2, 3] });
  const applied = appliedAs(await page.save());
  assert.ok(leftDrafts(shelf, applied, REVIEWED)[0].isSpent);
  await page.decide(1, "unreviewed");
  const [{ isSpent, values }] = leftDrafts(shelf, applied, REVIEWED);
  assert.deepEqual([isSpent, values], [false, { "finding/1/decision": "unreviewed" }]);
});

test("a page that stays open keeps its decisions when the next report drops its draft", async () => {
  const shelf = emptyShelf();
  const page = tab(shelf);
  await page.decide(1, "rejected");
  const [{ keys }] = leftDrafts(shelf, appliedAs(await page.save()), REVIEWED);
  for (const key of keys) shelf().removeItem(key);
  await page.decide(2, "accepted");
  assert.deepEqual(decisionsIn(await tab(shelf).save()), ["rejected", "accepted", "unreviewed"]);
});

test("a draft for another run, or a whole file with outlines, can only be saved as a file", async () => {
  const shelf = emptyShelf();
  await tab(shelf).decide(1, "rejected");
  const whole = { scan: "scan", run: "new", revision: 0, decisions: [{ id: 1, decision: "accepted", runs: [5, 2] }] };
  shelf().setItem("mamip:scan:new:0", JSON.stringify({ ...whole, downloaded: true }));
  shelf().setItem("mamip:damaged", "{");
  const drafts = leftDrafts(shelf, { scan: "scan", applied: [] }, { ...FIRST, run: "new" });
  assert.deepEqual(
    drafts.flatMap(({ values, isSpent }) => [values, isSpent]),
    [null, false, null, false],
  );
  assert.deepEqual([decisionsIn(drafts[0].file)[0], drafts[1].file], ["rejected", whole]);
});

test("links are collected beside those that were saved", async () => {
  const relinking = { linked: [[2, 5]], unlinked: [[3, 3]], seen_earlier: {}, seen_later: { 9: "outside" } };
  const saved = { pairs: [{ key: "k", relinking, links: [[1, 1], ...relinking.linked] }] };
  const page = tab(null, (download) => new LinksOnDisk(saved, emptyShelf(), download));
  await page.edit({ kind: "unlink", pair: "k", side: 1, id: 5 });
  await page.edit({ kind: "link", pair: "k", earlier: 3, later: 3 });
  await page.edit({ kind: "seen", pair: "k", side: 1, id: 5, seen: "uptake" });
  assert.match(page.update.out_of_date, /out of date/);
  assert.deepEqual(await page.save(), {
    format: 1,
    pairs: { k: { linked: [[3, 3]], unlinked: [[2, 5]], seen_earlier: { 5: "uptake" }, seen_later: { 9: "outside" } } },
  });
});

test("PSMA-RADS 1 or 2 accepts a finding that is not decided, in one step", async () => {
  const page = tab(emptyShelf());
  const grade = (id, certainty) => page.edit({ kind: "remark", id, remarks: { certainty } });
  await page.decide(2, "rejected");
  await grade(2, "1");
  await grade(3, "4");
  await grade(1, "2");
  assert.deepEqual(decisionsIn(await page.save()), ["accepted", "rejected", "unreviewed"]);
  assert.deepEqual([page.update.view.lesions[0].is_benign, page.update.view.lesions[0].counts], [true, false]);
  await page.edit({ kind: "undo" });
  assert.equal(page.update.view.lesions[0].status, "proposed");
});
