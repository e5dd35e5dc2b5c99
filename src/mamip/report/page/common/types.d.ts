// What the report and the comparison share.
import type { Reply, Request } from "#page/protocol.js";

export type Matrix = number[][];

/** A reply. It is "lost" if the connection closed before Python answered, or was closed already. */
export interface Answer extends Omit<Reply, "reply" | "outcome"> {
  outcome: Reply["outcome"] | "lost";
  /** Whether it is lost for certain, since it never left the page. */
  isUnsent?: boolean;
}

export interface EditOptions {
  /** `Progress.seen` when the reader began. By default it is that of the latest update. */
  seen?: number;
  gesture?: string;
}

/** A request that is no edit, such as `{action: "send"}`. */
export type Step = Omit<Request<never>, "request" | "seen">;

/** Where a page's edits go, and its updates come from: `mamip open`, or the browser for a page on disk. */
export interface Review<Update, Edit> {
  readonly isLive: boolean;
  /** Whether closing the page now could lose an edit. */
  readonly isAtRisk: boolean;
  start(onUpdate: (update: Update) => void): void;
  edit(edit: Edit, options?: EditOptions): Promise<Answer>;
  preview(edit: Edit, options?: EditOptions): Promise<Answer>;
  save(): Promise<Answer>;
  act(step: Step): Promise<Answer>;
}

/** How a byte stands for an SUV. */
export interface ByteScale {
  softness: number;
  steps: number;
}

/** The rotating MIP. The views after the `stored` ones mirror them. */
export interface MipFacts extends ByteScale {
  count: number;
  stored: number;
  rows: number;
  columns: number;
  pixelMm: number;
  /** The voxel that the views turn about. */
  middle: number[];
}

/** A grid whose first voxel and steps are given in the coordinates of another. */
export interface PlacedGrid {
  origin: number[];
  step: number[];
  shape: number[];
}
