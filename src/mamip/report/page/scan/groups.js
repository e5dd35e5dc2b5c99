// The groups that the table puts its rows in.
/** @import { Finding, PageData } from "#page/scan/types.js" */

export const [LESIONS, UNPLACED, EQUIVOCAL, CANDIDATES] = ["lesions", "unplaced", "equivocal", "candidates"];

/**
 * @typedef {object} Group
 * @property {string} name
 * @property {string | null} site
 */

/**
 * A candidate stands apart from the lesions until the reader accepts it. Python names the regions' totals alike.
 * @param {Finding} finding
 * @param {boolean} isByRegion
 */
export function groupOf({ status, undecided_status, equivocal, place }, isByRegion) {
  if (undecided_status === "candidate" && status !== "accepted") return equivocal ? EQUIVOCAL : CANDIDATES;
  return isByRegion ? (place.region ?? place.site ?? UNPLACED) : LESIONS;
}

/**
 * Give every group by its key, in the table's order: that of the miTNM line, and then what does not count.
 * @param {Pick<PageData, "sites" | "regions">} data
 * @returns {Map<string, Group>}
 */
export function groupsOf({ sites, regions }) {
  const groups = new Map([[LESIONS, /** @type {Group} */ ({ name: "Lesions", site: null })]]);
  for (const [site, siteWords] of Object.entries(sites)) {
    for (const [key, { words }] of Object.entries(regions).filter(([, region]) => region.site === site)) {
      groups.set(key, { name: words[0].toUpperCase() + words.slice(1), site });
    }
    groups.set(site, { name: `${siteWords}, region not named`, site });
  }
  return groups
    .set(UNPLACED, { name: "Site not named", site: null })
    .set(EQUIVOCAL, { name: "Equivocal: counted only if you accept", site: null })
    .set(CANDIDATES, { name: "Unlikely: counted only if you accept", site: null });
}
