// What report/scan_page.py puts into a scan's page, and the nouns of that page's scripts.
import type { ByteScale, Matrix, MipFacts, PlacedGrid, Review } from "#page/common/types.js";
import type { Decision, LesionView, Point, Remarks, ScanEdit, ScanUpdate, ScanView } from "#page/protocol.js";

export interface GridFacts {
  /** The shape of the box round the body, which is all that the page carries. */
  shape: number[];
  /** The shape of the whole scan, and the box's first voxel in it. */
  whole: number[];
  first: number[];
  /** The page carries one in every so many voxels along each axis. By default it carries them all. */
  thinning?: number[];
  spacing: number[];
  affine: Matrix;
  inverse: Matrix;
}

export interface CtFacts extends PlacedGrid {
  /** The first slice of each JPEG. */
  firsts: number[];
  /** The HU that each byte stands for. */
  hu: number[];
}

export interface PixelFacts extends GridFacts {
  suv: { steps: number; exactFrom: number } | ByteScale;
  views: MipFacts;
  ct: CtFacts | null;
}

export interface PageData extends PixelFacts {
  scan: string;
  title: string;
  /** It changes with the patient's ID, name and date of birth. */
  patient: string;
  /** The name of the model whose findings these are. */
  model: string;
  firstRead: boolean;
  sites: Record<string, string>;
  regions: Record<string, { site: string; words: string }>;
  /** Each draft that has been applied, and when it was saved. */
  applied: { id: string; saved: string }[];
}

export type Plane = "axial" | "coronal" | "sagittal";
export type Mode = "fused" | "pet" | "ct";

export interface Pixels {
  suv: Float32Array;
  mips: Uint8Array;
  ct: Uint8Array | null;
}

/** A missed lesion that was marked in a report on disk. It has a negative id, and no outline until Python grows one. */
export interface Marker extends Omit<LesionView, "figures" | "threshold"> {
  figures: null;
  threshold: null;
  point_mm: Point;
  label: string;
}

export type Finding = LesionView | Marker;
export type State = "open" | "accepted" | "rejected" | "candidate" | "first-read";

export interface Update extends Omit<ScanUpdate, "view"> {
  view: Omit<ScanView, "lesions"> & { lesions: Finding[] };
}

export type ScanReview = Review<Update, ScanEdit>;

export interface Verdict extends Partial<Remarks> {
  id: number;
  decision: Decision;
  merged_into?: number | null;
  runs?: number[];
}

export interface Addition extends Partial<Remarks> {
  point_mm: { left: number; posterior: number; superior: number };
}

/** The file that `mamip review` takes. docs/how-to/review.md describes it. */
export interface DecisionsFile {
  format: number;
  scan: string;
  run: string;
  revision?: number;
  draft?: string;
  saved?: string;
  decisions: Verdict[];
  added?: Addition[];
  letter?: ScanView["letter"];
  volume_rule?: string;
  reference?: Record<string, { placed_by?: string } | null>;
}

/** What follows a press of the pointer. */
export interface Drag {
  move?(point: number[]): void;
  release?(point: number[]): void;
  cancel?(): void;
}
