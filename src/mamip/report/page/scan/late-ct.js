// Takes in a CT that arrives while the scan is open. The page stays as it is, so the reader loses nothing.
/** @import { Viewer } from "#page/scan/viewer.js" */
import { say, sayFault } from "#page/common/messages.js";
import { fetchScanPage, loadCt } from "#page/scan/pixels.js";

/**
 * Returns the function to call with each view's `ct`.
 * @param {Viewer} viewer
 * @param {string} address That of the scan's page.
 * @param {{stamp: string, ct: string}} shown The view that the page's images were made with.
 * @param {() => void} onChange
 * @returns {(ct: string) => Promise<void>}
 */
export function followCt(viewer, address, shown, onChange) {
  let wanted = shown.ct;
  return async (ct) => {
    if (ct === wanted) return;
    wanted = ct;
    try {
      const { page, data, saved } = await fetchScanPage(address);
      const bytes = data.ct && (await loadCt(data.ct, page));
      if (ct !== wanted || saved.stamp !== shown.stamp) return;
      // That page may show another box round the body, since the box takes in every lesion.
      const origin = data.ct?.origin.map((index, axis) => index + data.first[axis] - viewer.grid.first[axis]) ?? [];
      viewer.replaceCt(data.ct && { ...data.ct, origin }, bytes);
      onChange();
      if (data.ct) say("A CT has arrived for this scan, and is shown now.");
    } catch {
      sayFault("The scan's CT has changed, and could not be fetched. Load the page again to see it.");
    }
  };
}
