// HTTP requests to `mamip open`. All but GET carry the token that proves that they come from one of its pages.

const TOKEN_COOKIE = "__Host-mamip-csrf=";
const NO_CONNECTION = "There is no connection to mamip. Check that it is running, and try again.";

/** @returns {Record<string, string>} On a laptop there is no token, since the secret address does its work. */
export function csrfHeaders() {
  const cookie = document.cookie.split("; ").find((pair) => pair.startsWith(TOKEN_COOKIE));
  return cookie ? { "X-CSRFToken": cookie.slice(TOKEN_COOKIE.length) } : {};
}

/**
 * Send a request. A failure is thrown as an Error whose message can be shown to the reader.
 * @param {string | URL} address It is relative to the page.
 * @param {RequestInit} [options]
 */
export async function request(address, options = {}) {
  const headers = { ...csrfHeaders(), ...options.headers };
  const response = await fetch(address, { ...options, headers }).catch((error) => {
    throw error.name === "AbortError" ? error : new Error(NO_CONNECTION);
  });
  if (!response.ok) throw new Error(await response.text());
  return response;
}

/**
 * Send a file as it is, or any other value as JSON.
 * @param {string | URL} address
 * @param {unknown} [body]
 * @param {RequestInit} [options]
 */
export function post(address, body = {}, options = {}) {
  if (body instanceof Blob || body instanceof FormData) return request(address, { method: "POST", body, ...options });
  const headers = { "Content-Type": "application/json" };
  return request(address, { method: "POST", body: JSON.stringify(body), headers, ...options });
}
