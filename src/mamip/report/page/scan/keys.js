// The shortcut keys of a scan's page.
/** @import { Decision } from "#page/protocol.js" */
/** @import { Actions } from "#page/scan/shortcuts.js" */
/** @import { Toolbox } from "#page/scan/tools.js" */
/** @import { Workstation } from "#page/scan/workstation.js" */
import { byId, selectById } from "#page/common/dom.js";
import { wireShortcuts } from "#page/scan/shortcuts.js";
import { chooseNext, viewerKeys } from "#page/scan/viewer-controls.js";

/**
 * @param {Workstation} station
 * @returns {Actions}
 */
function reviewingKeys(station) {
  const { findings } = station;
  const sites = Object.keys(station.data.sites);
  /** @param {Decision} decision */
  const decideOnGroup = (decision) => {
    if (findings.selected) station.decideOnGroup(findings.groupOf(findings.selected), decision);
  };
  return {
    arrowup: () => station.step(-1),
    arrowdown: () => station.step(1),
    a: () => station.decide("accepted"),
    r: () => station.decide("rejected"),
    u: () => station.decide("unreviewed"),
    n: () => station.nextToCheck(),
    "shift+arrowup": () => station.select(findings.inNeighbouringGroup(-1)?.id),
    "shift+arrowdown": () => station.select(findings.inNeighbouringGroup(1)?.id),
    "shift+a": () => decideOnGroup("accepted"),
    "shift+r": () => decideOnGroup("rejected"),
    "shift+u": () => decideOnGroup("unreviewed"),
    g: () => findings.selected && station.fold(findings.groupOf(findings.selected)),
    "shift+g": () => byId("by-region").click(),
    s: () => station.save(),
    ...Object.fromEntries(sites.map((site, n) => [n + 1, () => station.remark({ site, region: null })])),
  };
}

/**
 * @param {Workstation} station
 * @param {Toolbox<Workstation>} toolbox
 */
export function wireKeys(station, toolbox) {
  const looking = {
    ...viewerKeys(() => station.viewer),
    ...toolbox.keys,
    c: () => byId("show-candidates").click(),
    d: () => chooseNext(selectById("layout")),
  };
  wireShortcuts(station, looking, reviewingKeys(station), () => toolbox.escape());
}
