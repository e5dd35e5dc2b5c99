// The tools of a scan's own page that a comparison does not have.
/** @import { NamedTool } from "#page/scan/tools.js" */
/** @import { Workstation } from "#page/scan/workstation.js" */
import { boxing, brushing, merging, movingPoint, splitting } from "#page/scan/gestures.js";

/** @type {NamedTool<Workstation>[]} */
export const CORRECTING_TOOLS = [
  {
    id: "point",
    name: "Resegment",
    key: "m",
    press: movingPoint,
    corrects: true,
    once: true,
    hint: "Click the uptake that the selected lesion should be segmented from.",
  },
  {
    id: "brush",
    name: "Brush",
    key: "b",
    press: brushing("paint"),
    corrects: true,
    hint: "Drag on a slice to add to the selected lesion's segmentation.",
  },
  {
    id: "eraser",
    name: "Eraser",
    key: "e",
    press: brushing("erase"),
    corrects: true,
    hint: "Drag on a slice to erase from the selected lesion's segmentation.",
  },
  {
    id: "split",
    name: "Split",
    key: "x",
    press: splitting,
    corrects: true,
    once: true,
    hint: "Draw a line across the selected lesion. It is cut along that line in all its slices.",
  },
  {
    id: "merge",
    name: "Merge",
    key: "j",
    press: merging,
    corrects: true,
    once: true,
    hint: "Click the lesion to join to the selected one, in a picture or in the table.",
  },
  {
    id: "box",
    name: "Accept box",
    key: "o",
    press: boxing,
    once: true,
    hint: "Draw a box round the lesions to accept.",
  },
];
