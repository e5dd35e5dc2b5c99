// Keeps the reader's decisions in the browser until they are applied. A draft is a decisions file.
const storageKey = `mamip:${data.scan}:${data.run}:${data.revision}`;
const stored = JSON.stringify(decided());
let draftId = Math.random().toString(36).slice(2);

const decisionsFile = () => ({
  format: 1, scan: data.scan, run: data.run, revision: data.revision, draft: draftId, saved: new Date().toISOString(), ...decided(),
});
const hasDraft = () => JSON.stringify(decided()) !== stored;

// Returns false where the browser refuses to store anything.
function remember(file = decisionsFile()) {
  try {
    if (hasDraft()) localStorage.setItem(storageKey, JSON.stringify(file));
    else localStorage.removeItem(storageKey);
    return true;
  } catch {
    return false;
  }
}

function draftsOfThisScan() {
  try {
    const keys = Object.keys(localStorage).filter((key) => key.startsWith("mamip:"));
    return keys.map((key) => [key, JSON.parse(localStorage.getItem(key))]).filter(([, draft]) => draft.scan === data.scan);
  } catch {
    return [];
  }
}

// Whether a draft from an earlier report of this run has been applied, or says nothing that is not stored.
function isApplied(draft) {
  if (draft.run !== data.run) return false;
  if (data.applied.some(({ id, saved }) => id === draft.draft && Date.parse(draft.saved) <= Date.parse(saved))) return true;
  const same = (f, { site, comment }, decision) => f?.decision === decision && f.site === site && f.comment === comment;
  return draft.decisions.every((own) => same(findings.find((f) => f.id === own.id), own, own.decision))
    && draft.added.every((own) => same(addedAt(own.point_mm), own, "accepted"))
    && draft.added.length === decided().added.length;
}

// Go on with this report's own draft. Returns those of earlier reports that hold edits which were never applied.
function recall() {
  const drafts = draftsOfThisScan(), own = drafts.find(([key]) => key === storageKey)?.[1];
  const earlier = drafts.filter(([key]) => key !== storageKey), applied = earlier.filter(([, draft]) => isApplied(draft));
  for (const [key] of applied) localStorage.removeItem(key);
  if (own) {
    draftId = own.draft;
    restore(own);
  }
  return earlier.filter((entry) => !applied.includes(entry));
}

function download(file) {
  const blob = new Blob([JSON.stringify(file, null, 2)], { type: "application/json" });
  const link = Object.assign(document.createElement("a"), { href: URL.createObjectURL(blob), download: `decisions-${data.title}.json` });
  link.click();
  return link.download;
}
