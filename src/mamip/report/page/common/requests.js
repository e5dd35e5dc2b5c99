// HTTP requests to `mamip open`.
import { fetchWithToken } from "#page/common/credentials.js";
import { checkSession, whenSignedIn } from "#page/common/session.js";
import { NO_CONNECTION } from "#page/common/sign-in-form.js";

/**
 * Send a request. If the session has ended, it waits until the reader has signed in again, and is then sent once more.
 * A failure is thrown as an Error whose message can be shown to the reader.
 * @param {string | URL} address It is relative to the page.
 * @param {RequestInit} [options]
 */
export async function request(address, options = {}) {
  const send = () =>
    fetchWithToken(address, options).catch((error) => {
      if (error.name === "AbortError") throw error;
      checkSession();
      throw new Error(NO_CONNECTION);
    });
  let response = await send();
  if (response.status === 401) response = await whenSignedIn().then(send);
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
  if (body instanceof Blob) return request(address, { method: "POST", body, ...options });
  const headers = { "Content-Type": "application/json" };
  return request(address, { method: "POST", body: JSON.stringify(body), headers, ...options });
}
