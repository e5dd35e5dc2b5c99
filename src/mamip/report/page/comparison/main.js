// Starts a comparison's page.
/** @import { ComparisonReview, PageData, Update } from "#page/comparison/types.js" */
/** @import { ComparisonView } from "#page/protocol.js" */
import { download, embedded } from "#page/common/dom.js";
import { freeKeysAfterMouse } from "#page/common/focus.js";
import { showLinks } from "#page/common/links.js";
import { sayFault } from "#page/common/messages.js";
import { connect, guardLeaving, reloadPictures, served } from "#page/common/served.js";
import { LEGEND } from "#page/comparison/changes.js";
import { Comparing } from "#page/comparison/comparing.js";
import { DiskReview } from "#page/comparison/disk-review.js";
import { wireKeys } from "#page/comparison/keys.js";
import { fetchServedScans, loadScans } from "#page/comparison/loading.js";
import { wirePanels } from "#page/comparison/panels.js";
import { drawPlot } from "#page/comparison/plot.js";
import { wireSelection } from "#page/comparison/selection.js";
import { wireSigning } from "#page/comparison/signing.js";
import { showLegend } from "#page/scan/legend.js";
import { BASIC_TOOLS, Toolbox } from "#page/scan/tools.js";
import { wireViewerControls } from "#page/scan/viewer-controls.js";

/** @param {ComparisonView} saved */
function reviewOnDisk(saved) {
  const review = new DiskReview(saved, () => localStorage, download);
  addEventListener("storage", () => review.followOtherTabs());
  return review;
}

/** @param {Comparing} comparing */
function wire(comparing) {
  const { allScans } = comparing;
  const toolbox = new Toolbox(allScans, BASIC_TOOLS);
  const leader = () => (comparing.scans.includes(toolbox.hovered) ? toolbox.hovered : comparing.scans[1]).viewer;
  comparing.panels.push(...wirePanels(comparing), wireSelection(comparing), wireSigning(comparing));
  comparing.panels.push(() => drawPlot(comparing));
  showLinks();
  showLegend(LEGEND);
  wireViewerControls(
    allScans.map(({ viewer }) => viewer),
    leader,
  );
  wireKeys(comparing, toolbox, leader);
  freeKeysAfterMouse();
  guardLeaving(() => [comparing, ...allScans].some(({ review }) => review.isAtRisk));
}

async function start() {
  /** @type {PageData} */
  const data = embedded("data");
  /** @type {ComparisonView} */
  const saved = embedded("saved");
  /** @type {ComparisonReview} */
  const review = served ? connect() : reviewOnDisk(saved);
  /** @type {Comparing | undefined} */
  let comparing;
  /** @type {Promise<Comparing>} */
  const hasView = new Promise((resolve) => {
    review.start((/** @type {Update} */ update) => {
      if (update.view.stamp !== saved.stamp) return reloadPictures(review, update.view.stamp);
      comparing ??= new Comparing(data, review, update);
      if (comparing.views) comparing.follow(update);
      else resolve(Object.assign(comparing, { update }));
    });
  });
  const [servedScans, started] = await Promise.all([fetchServedScans(data.scans.length), hasView]);
  started.allScans = await loadScans(started, servedScans);
  wire(started);
  started.showPair(started.pairNumber);
  for (const { viewer } of started.scans) viewer.drawNow();
  Object.assign(globalThis, { comparing }); // for the browser's console and the tests
  document.body.dataset.ready = "true";
}

start().catch((error) => {
  sayFault(`This browser cannot show the comparison: ${error.message}. It is in report.pdf too.`);
  throw error;
});
