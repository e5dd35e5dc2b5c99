// A "read" is all that the reader can change: findings, references, letter and rule. Each edit gives a new one.
const NO_REMARKS = { site: null, region: null, side: null, expression_score: null, certainty: null, comment: "", merged_into: null };
const counts = (f) => f.decision === "accepted" || (f.proposed && f.decision === "unreviewed");
const isCandidate = (f) => f.origin === "model" && !f.proposed && f.decision === "unreviewed";
const stateOf = (f) => (f.decision !== "unreviewed" ? f.decision : f.origin === "first_read" ? "first-read" : f.proposed ? "open" : "candidate");
const isOpen = (f) => ["open", "first-read"].includes(stateOf(f));
const lesionsOf = (read) => read.findings.filter(counts);
const findingOf = (read, id) => read.findings.find((f) => f.id === id);
const randomKey = () => Array.from(crypto.getRandomValues(new Uint8Array(8)), (byte) => byte.toString(16).padStart(2, "0")).join("");
let lastId = 0;

function readOf(reading) {
  const findings = reading.lesions.map(({ runs, figures, ...lesion }) => {
    const finding = { ...lesion, voxels: voxelsOfRuns(runs) };
    measured.known.set(finding.voxels, figures);
    lastId = Math.max(lastId, lesion.id);
    return finding;
  });
  return { findings, references: reading.references, letter: reading.letter, rule: reading.rule };
}

const changed = (read, id, changes) => ({ ...read, findings: read.findings.map((f) => (f.id === id ? { ...f, ...changes } : f)) });
const remarked = (read, id, remarks) => changed(read, id, { remarks: { ...findingOf(read, id).remarks, ...remarks } });

// No voxel lies in two lesions. Those for which `wins` holds keep theirs, and one that has none left no longer counts.
function settled(read, wins) {
  const { stamps } = scratch, stamp = ++scratch.stamp, lesions = lesionsOf(read), trimmed = new Map();
  const isFree = (flat) => stamps[flat] !== stamp;
  for (const f of [...lesions.filter(wins), ...lesions.filter((f) => !wins(f))]) {
    if (!f.voxels.every(isFree)) {
      const voxels = f.voxels.filter(isFree);
      trimmed.set(f, voxels.length ? { ...f, voxels, redrawn: true } : { ...f, decision: "rejected" });
    }
    for (const flat of f.voxels) stamps[flat] = stamp;
  }
  return trimmed.size ? { ...read, findings: read.findings.map((f) => trimmed.get(f) ?? f) } : read;
}

const drawn = (read, id, voxels, more = {}) => settled(changed(read, id, { voxels, decision: "accepted", redrawn: true, ...more }), (f) => f.id === id);

function withNew(read, voxels, more = {}) {
  const finding = {
    id: ++lastId, key: randomKey(), score: null, origin: "reader", proposed: false, in_first_read: null, decision: "accepted",
    remarks: NO_REMARKS, proposed_place: proposedPlace(voxels), redrawn: true, voxels, ...more,
  };
  return settled({ ...read, findings: [...read.findings, finding] }, (f) => f === finding);
}

function ruleLevel(read, suvMax, site) {
  const { kind, value } = data.rules[read.rule];
  if (kind !== "liver") return kind === "suv" ? value : (value / 100) * suvMax;
  if (site === "bone") return data.liverRule.bone;
  const { suv_mean, suv_sd } = uptakeIn(read.references.liver);
  return (data.liverRule.usual / suv_mean) * (suv_mean + suv_sd);
}
const followsRule = (read) => read.rule !== "default" && Boolean(read.rule !== "liver" || read.references.liver);

function underRule(read, ids) {
  const held = lesionsOf(read).sort((a, b) => a.id - b.id), outlines = new Map();
  for (const [n, f] of held.entries()) {
    if (!ids.includes(f.id)) continue;
    const voxels = regrown(f.voxels, ruleLevel(read, measured(f.voxels).suv_max, placeOf(f).site), ownersOf(held));
    outlines.set(f.id, sameVoxels(voxels, f.voxels) ? f.voxels : voxels);
    held[n] = { ...f, voxels: united(f.voxels, voxels) };
  }
  return { ...read, findings: read.findings.map((f) => (outlines.has(f.id) ? { ...f, voxels: outlines.get(f.id), redrawn: false } : f)) };
}

function decided(read, ids, decision) {
  const before = new Set(lesionsOf(read).map((f) => f.id));
  const decide = (f) => ({ ...f, decision: decision === "unreviewed" && f.origin === "reader" ? "accepted" : decision });
  const after = settled({ ...read, findings: read.findings.map((f) => (ids.includes(f.id) ? decide(f) : f)) }, (f) => before.has(f.id));
  const joined = lesionsOf(after).filter((f) => !before.has(f.id) && !f.redrawn && f.origin === "model");
  return followsRule(read) && joined.length ? underRule(after, joined.map((f) => f.id)) : after;
}

// By the read's rule, or else at the model's share of the peak's height above its background.
function usualLevel(read, top) {
  if (followsRule(read)) return ruleLevel(read, pixels.suv[top], proposedPlace(Int32Array.of(top)).site);
  const background = backgroundOf(top);
  return background + data.fraction * (pixels.suv[top] - background);
}

const added = (read, peak, more) => withNew(read, grownFrom(peak, (top) => usualLevel(read, top), lastId + 1, lesionsOf(read)), more);

function movedTo(read, id, peak) {
  const voxels = grownFrom(peak, (top) => usualLevel(read, top), id, lesionsOf(read).filter((f) => f.id !== id));
  return drawn(read, id, voxels, { proposed_place: proposedPlace(voxels) });
}

function thresholded(read, id, level) {
  const accepted = counts(findingOf(read, id)) ? read : drawn(read, id, findingOf(read, id).voxels);
  return drawn(accepted, id, regrown(findingOf(accepted, id).voxels, level, ownersOf(lesionsOf(accepted)), MOST_GROWTH_ML));
}

// The part without the hottest voxel becomes a lesion of its own. Null if the cut misses.
function split(read, id, isLeft) {
  const { voxels, remarks } = findingOf(read, id), side = isLeft(hottest(voxels));
  const [kept, cut] = [true, false].map((same) => voxels.filter((flat) => (isLeft(flat) === side) === same));
  return cut.length ? withNew(drawn(read, id, kept), cut, { remarks: { ...NO_REMARKS, site: remarks.site } }) : null;
}

function merged(read, id, otherId) {
  const [own, other] = [findingOf(read, id), findingOf(read, otherId)];
  const comment = [...new Set([own.remarks.comment, other.remarks.comment])].filter(Boolean).join(" ");
  const without = remarked(changed(read, otherId, { decision: "rejected" }), otherId, { merged_into: id });
  return drawn(remarked(without, id, { comment }), id, united(own.voxels, other.voxels));
}
