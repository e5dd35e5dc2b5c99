// The findings, what the reader has decided about them, and keeping that across a reload.
const SITES = { local: "Local", regional_node: "Regional node", distant_node: "Distant node", bone: "Bone", visceral: "Visceral" };
const storageKey = `mamip:${data.state}`;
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
    ...remark, peak, estimated: true, ...estimate(peak, (flat) => kept.some((f) => f.voxels.has(flat))),
  };
  findings.push(finding);
  return finding;
}

function decisionsFile() {
  const remark = ({ site, comment }) => ({ site, comment });
  return {
    format: 1, scan: data.scan, run: data.run,
    decisions: findings.filter((f) => f.origin !== "reader").map((f) => ({ id: f.id, decision: f.decision, ...remark(f) })),
    added: findings.filter((f) => f.origin === "reader" && counts(f)).map((f) => ({ point_mm: toWorld(f.peak), ...remark(f) })),
  };
}

// Returns false where the browser refuses to store anything.
function remember() {
  try {
    localStorage.setItem(storageKey, JSON.stringify(decisionsFile()));
    return true;
  } catch {
    return false;
  }
}

function recall() {
  let saved;
  try {
    saved = JSON.parse(localStorage.getItem(storageKey));
  } catch {
    return;
  }
  if (!saved) return;
  for (const decision of saved.decisions) Object.assign(findings.find((f) => f.id === decision.id), decision);
  const outlined = findings.filter((f) => f.origin === "reader");
  for (const f of outlined) f.decision = "rejected";
  for (const { point_mm, ...remark } of saved.added) {
    const peak = toVoxel(point_mm), known = outlined.find((f) => flatOf(f.peak) === flatOf(peak));
    if (known) Object.assign(known, remark, { decision: "accepted" });
    else addFinding(peak, remark);
  }
}

function totals() {
  const kept = findings.filter(counts), sum = (key) => kept.reduce((total, f) => total + f[key], 0);
  return {
    count: kept.length, volume: sum("volume_ml"), tla: sum("tla"), suv: kept.length ? Math.max(...kept.map((f) => f.suv_max)) : null,
    open: kept.filter((f) => f.decision === "unreviewed").length, estimated: kept.some((f) => f.estimated),
  };
}
