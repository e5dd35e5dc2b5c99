// The shortcut keys of a comparison's page.
/** @import { ComparedScan } from "#page/comparison/compared-scan.js" */
/** @import { Comparing } from "#page/comparison/comparing.js" */
/** @import { Toolbox } from "#page/scan/tools.js" */
/** @import { Viewer } from "#page/scan/viewer.js" */
import { byId, selectById } from "#page/common/dom.js";
import { wireShortcuts } from "#page/scan/shortcuts.js";
import { chooseNext, viewerKeys } from "#page/scan/viewer-controls.js";

/**
 * @param {Comparing} comparing
 * @param {Toolbox<ComparedScan>} toolbox
 * @param {() => Viewer} leader
 */
export function wireKeys(comparing, toolbox, leader) {
  const looking = { ...viewerKeys(leader), ...toolbox.keys, d: () => chooseNext(selectById("plane")) };
  const reviewing = {
    arrowup: () => comparing.step(-1),
    arrowdown: () => comparing.step(1),
    a: () => comparing.decide("accepted"),
    r: () => comparing.decide("rejected"),
    u: () => comparing.decide("unreviewed"),
    n: () => comparing.nextToCheck(),
    k: () => byId("link").click(),
    s: () => comparing.save(),
  };
  wireShortcuts(comparing, looking, reviewing, () => {
    toolbox.escape();
    comparing.cancelLink();
  });
}
