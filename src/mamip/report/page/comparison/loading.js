// Gets each scan's images and review: from `mamip open` where it serves that scan, and else from this page.
/** @import { Answer } from "#page/common/types.js" */
/** @import { Comparing } from "#page/comparison/comparing.js" */
/** @import { ScanEdit, ScanUpdate } from "#page/protocol.js" */
/** @import { Connection } from "#page/common/connection.js" */
import { connect, served } from "#page/common/served.js";
import { ComparedScan } from "#page/comparison/compared-scan.js";
import { followCt } from "#page/scan/late-ct.js";
import { fetchScanPage, loadPixels } from "#page/scan/pixels.js";
import { Viewer } from "#page/scan/viewer.js";

/** @typedef {Awaited<ReturnType<typeof fetchScanPage>> & {address: string}} ServedScan */

/** @returns {Promise<Answer>} */
async function refuse() {
  const message = served
    ? "This scan cannot be changed from here. Open it from the worklist."
    : "To accept, reject or add a lesion, open this comparison with `mamip open`.";
  return { outcome: "refused", message };
}

/** @param {number} number */
const canvasesOf = (number) => ({ mip: `mip${number}`, slices: [{ id: `slice${number}` }], probe: `probe${number}` });

/**
 * In a worklist, the page's own address names its two scans. A comparison's own folder serves them by number.
 * @param {number} count
 */
function addressesOfScans(count) {
  if (!served) return [];
  if (served.inWorklist) return ["../../", `../../../${location.pathname.split("/").at(-2)}/`];
  return Array.from({ length: count }, (_, n) => `scan-${n + 1}/`);
}

/**
 * Fetch the pages of the scans that are served. One that this reader may not see, or that is gone, is left out.
 * @param {number} count
 * @returns {Promise<ServedScan[]>}
 */
export async function fetchServedScans(count) {
  const fetching = addressesOfScans(count).map(async (address) => {
    return { address, ...(await fetchScanPage(`${address}report.html`)) };
  });
  return (await Promise.allSettled(fetching)).flatMap((result) => (result.status === "fulfilled" ? result.value : []));
}

/**
 * A served scan is known by its stamp, so that no other scan's images or decisions can stand in for it.
 * @param {Comparing} comparing
 * @param {ServedScan[]} servedScans
 */
export function loadScans(comparing, servedScans) {
  const loading = comparing.data.scans.map(({ date }, number) => {
    const name = date || `Scan ${number + 1}`;
    const scan = servedScans.find(({ saved }) => saved.stamp === comparing.update.view.scans[number].stamp);
    return scan ? loadServed(comparing, number, name, scan) : loadCarried(comparing, number, name);
  });
  return Promise.all(loading);
}

/**
 * @param {Comparing} comparing
 * @param {number} number
 * @param {string} name
 */
async function loadCarried(comparing, number, name) {
  const facts = comparing.data.scans[number];
  const viewer = new Viewer(facts, await loadPixels(facts, document, String(number)), canvasesOf(number));
  const scan = new ComparedScan(
    comparing,
    name,
    { isLive: false, isAtRisk: false, edit: refuse, save: refuse },
    viewer,
  );
  scan.findings.follow({ view: { lesions: facts.lesions }, whole: true, removed: [] });
  return scan;
}

/**
 * @param {Comparing} comparing
 * @param {number} number
 * @param {string} name
 * @param {ServedScan} servedScan
 * @returns {Promise<ComparedScan>}
 */
async function loadServed(comparing, number, name, { address, page, data, saved }) {
  /** @type {Connection<ScanUpdate, ScanEdit>} */
  const review = connect(address);
  const viewer = new Viewer(data, await loadPixels(data, page), canvasesOf(number));
  const scan = new ComparedScan(comparing, name, review, viewer);
  scan.address = `${address}report.html`;
  const show = () => comparing.views && comparing.show();
  const takeInCt = followCt(viewer, scan.address, saved, show);
  return new Promise((resolve) => {
    review.start((update) => {
      resolve(scan);
      // The comparison follows such a correction too, and then loads the whole page again.
      if (update.view.stamp !== saved.stamp) return review.stop();
      scan.follow(update);
      takeInCt(update.view.ct);
      show();
    });
  });
}
