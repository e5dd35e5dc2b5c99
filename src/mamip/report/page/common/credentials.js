// What a request to a department's worklist carries beside the session's cookie. On a laptop it carries nothing.

const TOKEN_COOKIE = "__Host-mamip-csrf";
export const SESSION_ADDRESS = "/.mamip/session";

/** Only a worklist with accounts is served over TLS. */
export const needsLogin = globalThis.location?.protocol === "https:";

/** @param {string} name */
function cookie(name) {
  const pair = needsLogin ? document.cookie.split("; ").find((pair) => pair.startsWith(`${name}=`)) : undefined;
  return pair?.slice(name.length + 1) ?? "";
}

/** The login for which this page was loaded. The server takes the page's requests from no other reader. */
export const reader = decodeURIComponent(cookie("__Host-mamip-reader"));

/** @type {Promise<unknown> | null} */
let renewing = null;

/**
 * Fetch with the token that proves that a request comes from one of the worklist's pages.
 * @param {string | URL} address
 * @param {RequestInit} options
 */
export async function fetchWithToken(address, options) {
  if (!needsLogin) return fetch(address, options);
  const send = () => {
    const added = { "X-CSRFToken": cookie(TOKEN_COOKIE), "X-Mamip-Reader": encodeURIComponent(reader) };
    return fetch(address, { ...options, headers: { ...options.headers, ...added } });
  };
  const [token, response] = [cookie(TOKEN_COOKIE), await send()];
  if (response.status !== 403) return response;
  if (cookie(TOKEN_COOKIE) === token) renewing ??= renewToken().finally(() => (renewing = null));
  await renewing;
  return send();
}

/** A server that has started again knows no earlier token, and gives a new one to a browser that has none. */
function renewToken() {
  // biome-ignore lint/suspicious/noDocumentCookie: Firefox ESR has no Cookie Store API
  document.cookie = `${TOKEN_COOKIE}=; Max-Age=0; Path=/; Secure`;
  return fetch(SESSION_ADDRESS);
}

/**
 * A WebSocket takes no headers, so its address names the page's reader.
 * @param {string | URL} address
 */
export function withReader(address) {
  const named = new URL(address);
  if (reader) named.searchParams.set("reader", reader);
  return named;
}
