// Starts a scan's page.
/** @import { ScanView } from "#page/protocol.js" */
/** @import { PageData, ScanReview, Update } from "#page/scan/types.js" */
import { download, embedded } from "#page/common/dom.js";
import { freeKeysAfterMouse } from "#page/common/focus.js";
import { showLinks } from "#page/common/links.js";
import { say, sayFault } from "#page/common/messages.js";
import { connect, guardLeaving, reloadPictures, served } from "#page/common/served.js";
import { wireChosen } from "#page/scan/chosen.js";
import { SITE_COLOURS } from "#page/scan/colours.js";
import { CORRECTING_TOOLS } from "#page/scan/correcting-tools.js";
import { DiskReview } from "#page/scan/disk-review.js";
import { noveltyOf } from "#page/scan/findings.js";
import { wireHeader } from "#page/scan/header.js";
import { wireKeys } from "#page/scan/keys.js";
import { followCt } from "#page/scan/late-ct.js";
import { CANVASES, wireLayout } from "#page/scan/layout.js";
import { leftDrafts } from "#page/scan/left-drafts.js";
import { showLegend } from "#page/scan/legend.js";
import { wireLetter } from "#page/scan/letter.js";
import { loadPixels } from "#page/scan/pixels.js";
import { resumeWork } from "#page/scan/resuming.js";
import { wireSigning } from "#page/scan/signing.js";
import { wireStage } from "#page/scan/stage.js";
import { Table } from "#page/scan/table.js";
import { BASIC_TOOLS, Toolbox } from "#page/scan/tools.js";
import { Viewer } from "#page/scan/viewer.js";
import { wireViewerControls } from "#page/scan/viewer-controls.js";
import { offerDraft, showNotes, wireWarnings } from "#page/scan/warnings.js";
import { Workstation } from "#page/scan/workstation.js";

/**
 * @param {PageData} data
 * @param {ScanView} saved
 */
function reviewOnDisk(data, saved) {
  const shelf = () => localStorage;
  const review = new DiskReview(data, saved, shelf, download);
  addEventListener("storage", () => review.followOtherTabs());
  for (const draft of leftDrafts(shelf, data, saved)) offerDraft(draft, review, saved.run, shelf);
  return review;
}

/**
 * @param {Workstation} station
 * @param {ScanView} saved
 */
function wire(station, saved) {
  const { viewer, data } = station;
  const toolbox = new Toolbox([station], [...BASIC_TOOLS, ...CORRECTING_TOOLS]);
  const takeInCt = followCt(viewer, "report.html", saved, () => station.show());
  const table = new Table(station, toolbox);
  station.panels.push(
    () => table.show(),
    wireHeader(station),
    wireSigning(station),
    wireWarnings(station),
    ...wireChosen(station),
    ...wireStage(station, toolbox),
    ...wireLetter(station),
    wireLayout(station),
    () => takeInCt(station.view.ct),
  );
  showLinks();
  showLegend(Object.entries(data.sites).map(([site, words]) => [words, SITE_COLOURS[site]]));
  wireViewerControls([viewer], () => viewer);
  wireKeys(station, toolbox);
  freeKeysAfterMouse();
  guardLeaving(() => {
    station.texts.flush();
    return station.review.isAtRisk || station.texts.unkept.length > 0;
  });
}

/**
 * Begin at the first finding to check.
 * @param {Workstation} station
 */
function showFirst(station) {
  const { viewer, findings, data } = station;
  station.show();
  station.select((findings.nextOpen() ?? findings.listed[0])?.id);
  viewer.drawNow();
  if (!data.firstRead) return;
  const novelties = findings.all.filter(({ origin }) => origin !== "reader").map(noveltyOf);
  const [onlyMamip, onlyFirst, both] = [0, 1, 2].map((rank) => novelties.filter((novelty) => novelty === rank).length);
  say(`Found only by mamip: ${onlyMamip}. Only in the first read: ${onlyFirst}. In both: ${both}.`);
}

async function start() {
  /** @type {PageData} */
  const data = embedded("data");
  /** @type {ScanView} */
  const saved = embedded("saved");
  /** @type {ScanReview} */
  const review = served ? connect() : reviewOnDisk(data, saved);
  // Python makes its first view while the browser unpacks the images. Until then, updates wait here.
  /** @type {Update[]} */
  const updates = [];
  /** @type {Workstation | undefined} */
  let station;
  const hasView = new Promise((resolve) => {
    review.start((update) => {
      if (update.view.stamp !== saved.stamp) return reloadPictures(review, update.view.stamp);
      showNotes(update.notes);
      if (station) station.follow(update);
      else resolve(updates.push(update));
    });
  });
  const [pixels] = await Promise.all([loadPixels(data), hasView]);
  station = new Workstation(data, review, new Viewer(data, pixels, CANVASES), updates[0]);
  for (const update of updates.slice(1)) station.follow(update);
  wire(station, saved);
  showFirst(station);
  if (served) resumeWork(station);
  Object.assign(globalThis, { station }); // for the browser's console, the tests and the benchmark
  document.body.dataset.ready = "true";
}

start().catch((error) => {
  sayFault(`This browser cannot show the report: ${error.message}. The lesions are listed in report.pdf too.`);
  throw error;
});
