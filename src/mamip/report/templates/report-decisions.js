// The findings, and what the reader has decided about them.
const SITES = { local: "Local", regional_node: "Regional node", distant_node: "Distant node", bone: "Bone", visceral: "Visceral" };
let findings = data.lesions.map((lesion) => {
  const voxels = new Set();
  for (let n = 0; n < lesion.runs.length; n += 2) for (let m = 0; m < lesion.runs[n + 1]; m++) voxels.add(lesion.runs[n] + m);
  return { ...lesion, voxels, peak: toVoxel(lesion.peak_mm) };
});

const counts = (f) => f.decision === "accepted" || (f.proposed && f.decision === "unreviewed");
const isCandidate = (f) => f.origin === "model" && !f.proposed && f.decision !== "accepted";
const stateOf = (f) => (f.decision !== "unreviewed" ? f.decision : f.origin === "first_read" ? "first-read" : f.proposed ? "open" : "candidate");

function addFinding(peak, remark = {}) {
  const kept = findings.filter(counts);
  const finding = {
    id: Math.max(0, ...findings.map((f) => f.id)) + 1, score: null, origin: "reader", decision: "accepted", site: null, comment: "",
    ...remark, peak, added_at: toWorld(peak), estimated: true, ...estimate(peak, (flat) => kept.some((f) => f.voxels.has(flat))),
  };
  findings.push(finding);
  return finding;
}

function decided() {
  const remark = ({ site, comment }) => ({ site, comment });
  return {
    decisions: findings.filter((f) => !f.added_at).map((f) => ({ id: f.id, decision: f.decision, ...remark(f) })),
    added: findings.filter((f) => f.added_at && counts(f)).map((f) => ({ point_mm: f.added_at, ...remark(f) })),
  };
}

const addedAt = (point) => findings.find((f) => f.added_at && [toVoxel(f.added_at), f.peak].some((at) => flatOf(at) === flatOf(toVoxel(point))));

// Take over the decisions of a file or a draft of this run.
function restore({ decisions, added }) {
  for (const decision of decisions) Object.assign(findings.find((f) => f.id === decision.id) ?? {}, decision);
  findings = findings.filter((f) => !f.estimated);
  for (const f of findings) if (f.added_at) f.decision = "rejected";
  for (const { point_mm, ...remark } of added) {
    const known = addedAt(point_mm);
    if (known) Object.assign(known, remark, { decision: "accepted" });
    else addFinding(toVoxel(point_mm), remark);
  }
}

function totals() {
  const kept = findings.filter(counts), sum = (key) => kept.reduce((total, f) => total + f[key], 0);
  return {
    count: kept.length, volume: sum("volume_ml"), tla: sum("tla"), suv: kept.length ? Math.max(...kept.map((f) => f.suv_max)) : null,
    open: findings.filter((f) => ["open", "first-read"].includes(stateOf(f))).length, estimated: kept.some((f) => f.estimated),
  };
}
