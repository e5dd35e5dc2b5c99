/** @import { Finding } from "#page/scan/types.js" */

/** Readers who are blind to red, green or blue can tell these five apart, as tests/report/page/colours.test.js shows. */
export const DISTINCT = { orange: "#d55e00", green: "#009e73", yellow: "#f0e442", blue: "#6fd8ff", violet: "#785ef0" };
/** @type {Record<string, string>} */
export const SITE_COLOURS = {
  local: DISTINCT.orange,
  regional_node: DISTINCT.green,
  distant_node: DISTINCT.yellow,
  bone: DISTINCT.blue,
  visceral: DISTINCT.violet,
};
export const NEUTRAL = "#8a94a3";
/** A dark line under a coloured one keeps it visible on any image. */
export const CASING = "#10141a";
export const TO_DECIDE = "#ffb000";
export const ADDED = "#12b25a";
export const ERASING = "#f0462f";
export const SELECTED = "#0a6bff";
export const GUIDE = "#e8a500";
export const REFERENCE = "#14b8c4";
/** @type {Record<string, number[]>} The HU that are black and white. */
export const CT_WINDOWS = { "Soft tissue": [-160, 240], Bone: [-300, 1300], Lung: [-1350, 150], Liver: [-20, 160] };

const SHADES = 1024;

/**
 * Only a lesion that counts has its site's colour.
 * @param {Finding} finding
 */
export const siteColourOf = ({ counts, place }) => (counts && SITE_COLOURS[place.site ?? ""]) || NEUTRAL;

/**
 * Pixels as an `ImageData` holds them.
 * @param {number} length
 * @param {(n: number) => number[]} rgbaAt
 */
function palette(length, rgbaAt) {
  return new Uint32Array(Uint8ClampedArray.from(Array.from({ length }, (_, n) => rgbaAt(n)).flat()).buffer);
}

/** @param {number} share */
const grey = (share) => [255 * share, 255 * share, 255 * share, 255];

export const PET_GREYS = palette(SHADES, (n) => grey(1 - n / (SHADES - 1)));
export const PET_OVERLAY = palette(SHADES, (n) => {
  return [255, (235 * n) / SHADES, 0, 215 * Math.min((2.2 * n) / SHADES, 1) ** 1.5];
});

/**
 * @param {number[]} huOfByte
 * @param {number[]} window
 */
export const ctGreys = (huOfByte, [dark, bright]) => palette(256, (n) => grey((huOfByte[n] - dark) / (bright - dark)));

/**
 * An SUV's place in a PET palette.
 * @param {number} suv
 * @param {number} highestSuv
 */
export const shadeOf = (suv, highestSuv) => Math.min(Math.floor((suv / highestSuv) * SHADES), SHADES - 1);
