// What report/comparison_page.py puts into a comparison's page.
import type { PlacedGrid, Review } from "#page/common/types.js";
import type { ComparisonUpdate, LesionView, LinkEdit, MatchView } from "#page/protocol.js";
import type { PixelFacts } from "#page/scan/types.js";

/** The page carries a coarse PET of each scan. Where `mamip open` serves the scan too, its own page's images are shown. */
export interface ScanFacts extends PixelFacts {
  date: string;
  /** Those that count or are still to check, as they were saved. */
  lesions: LesionView[];
}

/** The shift in mm along each axis that leads from one scan to the other, on a coarse grid. */
export interface Warp extends PlacedGrid {
  axes: number[][];
}

export interface PageData {
  scans: ScanFacts[];
  /** For each pair, from the earlier scan to the later one, and back. */
  warps: Warp[][];
}

/** The earlier scan is side 0. */
export type Side = 0 | 1;

/** A row of the table: a match, or a finding that does not count. */
export type Row = Omit<MatchView, "seen">;

export interface Update extends ComparisonUpdate {
  /** In a page on disk, the corrections that the figures do not show yet, in words. */
  corrections?: string[];
}

export type ComparisonReview = Review<Update, LinkEdit>;
