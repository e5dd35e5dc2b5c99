// Unpacks a scan's images.
/** @import { ByteScale } from "#page/common/types.js" */
/** @import { CtFacts, PageData, PixelFacts, Pixels } from "#page/scan/types.js" */
/** @import { ScanView } from "#page/protocol.js" */
import { suvOfBytes } from "#page/common/numbers.js";
import { request } from "#page/common/requests.js";
import { takeBlob, takeBytes } from "#page/common/unpack.js";

/**
 * Fetch a scan's page from `mamip open`, for its images.
 * @param {string} address
 * @returns {Promise<{page: Document, data: PageData, saved: ScanView}>}
 */
export async function fetchScanPage(address) {
  const page = new DOMParser().parseFromString(await (await request(address)).text(), "text/html");
  const [data, saved] = ["data", "saved"].map((id) => JSON.parse(page.getElementById(id)?.textContent ?? ""));
  return { page, data, saved };
}

/**
 * @param {PixelFacts} facts
 * @param {Document} page The page that carries the images.
 * @param {string} suffix It ends their names, in a page that carries several scans.
 * @returns {Promise<Pixels>}
 */
export async function loadPixels(facts, page = document, suffix = "") {
  /** @param {string} name */
  const take = (name) => takeBytes(name + suffix, page);
  const [suv, mips, ct] = await Promise.all([
    "exactFrom" in facts.suv ? loadExactSuv(facts.suv, take) : loadCoarseSuv(facts.suv, take),
    take("mips"),
    facts.ct && loadCt(facts.ct, page),
  ]);
  return { suv, mips, ct };
}

/**
 * Each voxel has a code of two bytes. The highest code stands for the next of the exact values.
 * @param {{steps: number, exactFrom: number}} coding
 * @param {(name: string) => Promise<Uint8Array>} take
 */
async function loadExactSuv({ steps, exactFrom }, take) {
  const [low, high, hot] = await Promise.all(["low", "high", "hot"].map(take));
  const exact = new Float32Array(hot.buffer);
  const suv = new Float32Array(low.length);
  const highest = steps * exactFrom;
  for (let n = 0, next = 0; n < suv.length; n++) {
    const code = 256 * high[n] + low[n];
    suv[n] = code === highest ? exact[next++] : code / steps;
  }
  return suv;
}

/**
 * Each voxel has one byte.
 * @param {ByteScale} scale
 * @param {(name: string) => Promise<Uint8Array>} take
 */
async function loadCoarseSuv(scale, take) {
  const [bytes, suvOfByte] = [await take("suv"), suvOfBytes(scale)];
  const suv = new Float32Array(bytes.length);
  for (let n = 0; n < suv.length; n++) suv[n] = suvOfByte[bytes[n]];
  return suv;
}

/**
 * Each sheet is a JPEG of axial slices, one above the other. The browser decodes them side by side, and their pixels
 * pass through one buffer, which takes a fraction of the time that a canvas for each would.
 * @param {CtFacts} facts
 * @param {Document} page
 */
export async function loadCt({ shape: [width, height, count], firsts }, page) {
  const ct = new Uint8Array(width * height * count);
  const sheets = firsts.map((first) => createImageBitmap(takeBlob(`ct${first}`, page)));
  const colours = new Uint32Array(width * height * (firsts[1] ?? count));
  for (const [n, first] of firsts.entries()) {
    const sheet = await sheets[n];
    const frame = new VideoFrame(sheet, { timestamp: 0 });
    await frame.copyTo(colours);
    // Of a grey pixel's four bytes, a byte array keeps the first.
    ct.set(colours.subarray(0, sheet.width * sheet.height), first * width * height);
    frame.close();
    sheet.close();
  }
  return ct;
}
