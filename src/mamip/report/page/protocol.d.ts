// What Python tells a page, and what a page asks of Python. report/scan_view.py and report/comparison_view.py make the
// views, and editing/edits.py and editing/link_edits.py define the edits.
//
// A page that `mamip open` serves opens a WebSocket at the address `live` beside itself. Everything goes over it, in
// order: the first message is a whole view, and the update that a request causes comes before that request's reply.

/** In mm towards the patient's left, back and head. */
export type Point = [number, number, number];
/** Pairs of a first voxel and a length, as flat indices into the whole scan. */
export type Runs = number[];
export type Decision = "unreviewed" | "accepted" | "rejected";

/** What a reader says of a lesion. What is null is left to the model. */
export interface Remarks {
  site: string | null;
  region: string | null;
  side: string | null;
  expression_score: number | null;
  certainty: string | null;
  comment: string;
}

export interface LesionView {
  id: number;
  score: number | null;
  origin: "model" | "reader" | "first_read";
  status: "proposed" | "candidate" | "first_read" | "accepted" | "rejected";
  /** The status that it has without a decision. */
  undecided_status: LesionView["status"];
  /** Whether it is in the mask and the totals. */
  counts: boolean;
  in_first_read: boolean | null;
  redrawn: boolean;
  /** Where another program's masks were checked by a second reader, which of the two alone found it. */
  found_only_by: "proposals" | "second_reader" | null;
  /** Whether it is a candidate that the reader is asked to look at. */
  equivocal: boolean;
  /** Whether it stands as PSMA-RADS 1 or 2, and so does not count. */
  is_benign: boolean;
  merged_into: number | null;
  remarks: Remarks;
  /** `caution` says why no site is proposed, as for uptake at the skin. */
  place: { site: string | null; region: string | null; side: string | null; uncertain: boolean; words: string; caution: string };
  /** The score that holds, and the one that follows from the reference organs. */
  expression_score: number | null;
  measured_expression_score: number | null;
  figures: {
    volume_ml: number; suv_max: number; suv_mean: number; suv_peak: number; tla: number; touches_edge: boolean;
    long_axis_mm: number; short_axis_mm: number; height_mm: number; center_mm: Point; peak_mm: Point;
  };
  threshold: { suv: number; percent: number };
  runs: Runs;
}

export interface Totals {
  lesion_count: number; volume_ml: number; tla: number; suv_max: number | null; suv_mean: number | null; dmax_mm: number | null;
}

export interface ReferenceView {
  organ: string;
  name: string;
  /** Its SUV, or why it has none. */
  words: string;
  sphere: { center_mm: Point; diameter_mm: number } | null;
}

/** What every journalled page is told. A report on disk has no such part. */
export interface Progress {
  /** The number of the journal's last entry. A request gives it as `seen`. */
  seen: number;
  has_unsaved_edits: boolean;
  /** What this page's Undo and Redo would do, if anything. */
  undo: string | null;
  redo: string | null;
}

export interface ScanView {
  run: string;
  /** It changes with the patient and the run. A page whose pictures have another stamp loads itself again. */
  stamp: string;
  /** It changes with the CT, and is empty without one. A page with another CT fetches this one. */
  ct: string;
  /** How often the review has been saved. */
  revision: number;
  /** In an update that is not whole, only those that have changed. */
  lesions: LesionView[];
  totals: Totals;
  by_site: { name: string; totals: Totals }[];
  /** What counts in each region. Lesions without a region stand under their site, or under "unplaced". */
  by_region: Record<string, { lesion_count: number; volume_ml: number }>;
  to_check: number;
  reviewed: boolean;
  mitnm: string;
  warnings: string[];
  rule: string;
  rules: { name: string; words: string }[];
  tracer: string;
  /** The names that a reader can choose from. */
  tracers: string[];
  references: ReferenceView[];
  /** Among its fields are `indication`, `psa`, `conclusion`, `reader`, `t_category` and `diffuse_marrow`. */
  letter: Record<string, string | boolean | null>;
  /** Headings and sentences on Lu-177 therapy. */
  therapy: [string, string][];
  /** The referrer's report as it would be saved now. */
  text: string;
}

/** What a served page needs in order to sign. */
export interface SigningView {
  /** It stands for the very result that the page shows. The request to sign repeats it. */
  shown: string;
  /** Why it cannot be signed yet. It is empty if it can. */
  obstacle: string;
  /** Who signed it, and when. It is empty if it is not signed. */
  signature: string;
  /** Which signed report it amends, and why. It is empty if it amends none. */
  amendment: string;
  /** The name of the reader's account, or else the name that was typed last. */
  name: string;
  has_account: boolean;
  is_second_read: boolean;
}

export interface ScanUpdate {
  signing?: SigningView;
  /** Whether only a Save is missing, and no colleague's change would be saved with it. Sign then saves first. */
  saves_before_signing?: boolean;
  /** Why the PACS does not have the result yet, if sending has failed. */
  send_failure?: string;
  view: ScanView;
  /** Whether `view.lesions` holds every lesion. */
  whole: boolean;
  removed: number[];
  progress: Progress;
  /** The review's state, as in "saved, and not sent". */
  state_words: string;
  can_send: boolean;
  /** Whether text was set aside when the series came under another patient. The edit `restore_text` brings it back. */
  has_text_aside: boolean;
  /** The scans that this one can be compared with, the latest first. */
  earlier: { name: string; date: string }[];
  /** What the reader should be told once, such as that a draft was taken over. */
  notes: string[];
}

export type Undoing = { kind: "undo" | "redo" | "discard" };

export type ScanEdit =
  | Undoing
  | { kind: "decide"; ids: number[]; decision: Decision }
  | { kind: "remark"; id: number; remarks: Partial<Remarks> }
  | { kind: "add"; point_mm: Point }
  | { kind: "move"; id: number; point_mm: Point }
  | { kind: "threshold"; id: number; value: number; unit: "percent" | "suv" }
  | { kind: "paint" | "erase"; id: number; runs: Runs }
  /** The reader's line, and the direction in which they looked. */
  | { kind: "split"; id: number; from_mm: Point; to_mm: Point; along: Point }
  | { kind: "merge"; id: number; other: number }
  /** Gives back all that was merged into this lesion. */
  | { kind: "unmerge"; id: number }
  | { kind: "rule"; name: string }
  | { kind: "reference"; organ: string; point_mm: Point | null }
  | { kind: "letter"; fields: Record<string, string | boolean | null> }
  | { kind: "tracer"; name: string }
  | { kind: "restore_text" };

export type Seen = "nothing" | "uptake" | "outside";

export interface MatchView {
  /** The ids in the earlier and in the later scan. */
  ids: [number[], number[]];
  change: string;
  change_words: string;
  place: string;
  /** For a lesion without a partner, what the other scan shows there. */
  seen: Seen | null;
  /** The volume from and to, its change in percent, the SUVmax and the TLA, as text. */
  cells: string[];
}

export interface PairView {
  key: string;
  recip: string;
  ppp: string;
  /** How both scans are segmented for the comparison, in words. */
  volume_rule: string;
  /** Headings and texts for the responses against the baseline and the nadir, if either is not the earlier scan. */
  farther: [string, string][];
  /** The earlier and the later scan's volume, as the response counts it. */
  volumes_ml: [number, number];
  cautions: string[];
  /** The whole body and each site, with cells as in a match. */
  sites: { name: string; cells: string[] }[];
  matches: MatchView[];
  /** The reader's corrections, as links.json holds them. */
  relinking: { linked: [number, number][]; unlinked: [number, number][]; seen_earlier: Record<number, Seen>; seen_later: Record<number, Seen> };
  /** The links that hold now, found or made. */
  links: [number, number][];
}

export interface ComparisonView {
  /** It changes with the scans' stamps and their order. A page whose pictures have another loads itself again. */
  stamp: string;
  /** Each scan's own stamp, and its lesions by id as the response measures them. */
  scans: { stamp: string; outlines: Record<number, Runs> }[];
  pairs: PairView[];
}

export interface ComparisonUpdate {
  signing?: SigningView;
  state_words?: string;
  can_send?: boolean;
  send_failure?: string;
  view: ComparisonView;
  progress: Progress;
  /** Why the figures do not show the scans as they are now, if that is so. */
  out_of_date: string | null;
  /** Whether a scan has just been edited. The next update has the figures that follow from that. */
  is_updating: boolean;
}

export type LinkEdit =
  | Undoing
  | { kind: "link"; pair: string; earlier: number; later: number }
  /** Side 0 is the earlier scan. */
  | { kind: "unlink"; pair: string; side: 0 | 1; id: number }
  | { kind: "seen"; pair: string; side: 0 | 1; id: number; seen: Seen };

export interface Request<Edit> {
  /** Any number. The reply repeats it. */
  request: number;
  /** A preview is answered like an edit, but changes nothing. */
  action: "edit" | "preview" | "save" | "sign" | "send";
  signing?: { shown: string; name: string; reason: string };
  /** `Progress.seen` when the reader began this action. What another page has changed since then is not overwritten. */
  seen: number;
  edit?: Edit;
  /** Edits that follow each other with the same gesture, such as the letters of a comment, are undone as one. */
  gesture?: string;
  /** Whether the reader has said yes to a `question`. */
  confirmed?: boolean;
}

export interface Reply {
  reply: number;
  /** After "question", the page may ask the reader `message`, and send the request again as confirmed. */
  outcome: "done" | "refused" | "question";
  message: string;
  /** The lesion that was added, or that an undo has changed. */
  lesion?: number | null;
  /** Of a preview. */
  lesions?: LesionView[];
}

/** The page adds `?page=` and a name of its own to the socket's address, which it keeps through a reload. */
export type Message<Update> = { update: Update } | Reply;
