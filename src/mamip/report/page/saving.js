// The decisions file, and the draft of it that is kept until it is applied: by the browser, or by `mamip open`.
const stored = { reading: data.reading, read: null, draftId: randomKey(), sent: new Set(), downloaded: null, pending: 0 };
const draftKey = ({ scan, run, revision }) => `mamip:${scan}:${run}:${revision}`;
const ownKey = () => draftKey({ ...data, revision: stored.reading.revision });

// An outline is written out if it differs from the stored one, or did in a file that was saved before.
function contentOf(read, always = new Set()) {
  const known = new Map(stored.read.findings.map((f) => [f.id, f]));
  const decisions = read.findings.map((f) => {
    const old = known.get(f.id), isSame = old && sameVoxels(old.voxels, f.voxels) && !always.has(f.id);
    const outline = isSame ? {} : { runs: runsOf(f.voxels), by_rule: !f.redrawn, proposed_place: f.proposed_place };
    return { id: f.id, decision: f.decision, ...f.remarks, ...(f.key && { key: f.key }), ...outline };
  });
  return { decisions: decisions.sort((a, b) => a.id - b.id), volume_rule: read.rule, reference: read.references, letter: read.letter };
}

const differs = remembered((read) => ({ from: stored.read, yes: JSON.stringify(contentOf(read)) !== JSON.stringify(contentOf(stored.read)) }));
function isUnapplied(read) {
  if (differs(read).from !== stored.read) differs.known.delete(read);
  return differs(read).yes;
}

const decisionsFile = (read) => ({
  format: 2, scan: data.scan, run: data.run, revision: stored.reading.revision, draft: stored.draftId, saved: new Date().toISOString(), ...contentOf(read, stored.sent),
});

// The stored read with a file's or a draft's edits. Those of format 1 add lesions by a point.
function restored(file) {
  let read = { ...stored.read, references: { ...stored.read.references, ...file.reference }, letter: file.letter ?? stored.read.letter, rule: file.volume_rule ?? stored.read.rule };
  const outlined = new Set();
  for (const { id, decision, key, runs, by_rule, proposed_place, ...remarks } of file.decisions) {
    const known = key ? read.findings.find((f) => f.key === key) : findingOf(read, id);
    const changes = { decision, remarks: { ...NO_REMARKS, ...remarks }, ...(runs && { voxels: voxelsOfRuns(runs), redrawn: !by_rule, proposed_place }) };
    if (!known && !runs) continue;
    const own = known?.id ?? (findingOf(read, id) ? ++lastId : id);
    const fresh = { id: own, key, score: null, origin: "reader", proposed: false, in_first_read: null, ...changes };
    read = known ? changed(read, own, changes) : { ...read, findings: [...read.findings, fresh] };
    lastId = Math.max(lastId, own);
    if (runs) outlined.add(own);
  }
  read = settled(read, (f) => outlined.has(f.id));
  for (const { point_mm, ...remarks } of file.added ?? []) {
    const peak = flatOf(toVoxel(point_mm));
    if (!ownersOf(lesionsOf(read))[peak]) read = added(read, peak, { remarks: { ...NO_REMARKS, ...remarks } });
  }
  return read;
}

const otherTabs = served && new BroadcastChannel("mamip");
const drafts = served ? {
  all: () => served.drafts,
  put: (draft) => post("draft", draft).then(() => otherTabs.postMessage(draftKey(draft))),
  drop: ({ scan, run, revision }) => post("discard", { scan, run, revision }),
} : {
  all() {
    try {
      return Object.keys(localStorage).filter((key) => key.startsWith("mamip:")).map((key) => JSON.parse(localStorage.getItem(key)));
    } catch {
      return [];
    }
  },
  put: async (draft) => localStorage.setItem(draftKey(draft), JSON.stringify({ ...draft, downloaded: stored.downloaded === view.read })),
  drop: async (draft) => localStorage.removeItem(draftKey(draft)),
};

// Rejects where the draft cannot be kept.
async function remember(read, file = decisionsFile(read)) {
  const turn = ++stored.pending;
  await (isUnapplied(read) || stored.sent.size ? drafts.put(file) : drafts.drop(file));
  if (turn === stored.pending) stored.pending = 0;
}

// This report's own draft, if there is one, and those of earlier reports that hold edits which were never applied.
function recall() {
  const all = drafts.all().filter((draft) => draft.scan === data.scan), own = all.find((draft) => draftKey(draft) === ownKey());
  const wasApplied = (draft) => stored.reading.applied.some(({ id, saved }) => id === draft.draft && Date.parse(draft.saved) <= Date.parse(saved));
  const isSpent = (draft) => draft.run === data.run && (wasApplied(draft) || !isUnapplied(restored(draft)));
  const earlier = all.filter((draft) => draft !== own), spent = earlier.filter(isSpent);
  spent.forEach(drafts.drop);
  if (own) Object.assign(stored, { draftId: own.draft, sent: new Set(own.decisions.filter((verdict) => verdict.runs).map(({ id }) => id)) });
  return { own, earlier: earlier.filter((draft) => !spent.includes(draft)) };
}

const download = ({ downloaded, ...file }) => downloadAs(`decisions-${data.title}.json`, file);
