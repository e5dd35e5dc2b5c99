// Unpacks the images that report/page_pixels.py put into the page.

/**
 * Take a packed image out of the page, which frees its text.
 * @param {string} name
 * @param {Document} page
 */
export function takeBlob(name, page) {
  const holder = page.getElementById(`pixels-${name}`);
  if (!holder) throw new Error(`the page has no image named ${name}`);
  holder.remove();
  return new Blob([bytesOf(holder.textContent)]);
}

/**
 * Browsers from before 2025 lack the quicker way.
 * @param {string} base64
 * @returns {Uint8Array<ArrayBuffer>}
 */
function bytesOf(base64) {
  if ("fromBase64" in Uint8Array) return /** @type {Function} */ (Uint8Array.fromBase64)(base64);
  const binary = atob(base64);
  const bytes = new Uint8Array(binary.length);
  for (let n = 0; n < binary.length; n++) bytes[n] = binary.charCodeAt(n);
  return bytes;
}

/**
 * @param {string} name
 * @param {Document} page
 */
export async function takeBytes(name, page) {
  const inflated = takeBlob(name, page).stream().pipeThrough(new DecompressionStream("deflate"));
  return new Uint8Array(await new Response(inflated).arrayBuffer());
}
