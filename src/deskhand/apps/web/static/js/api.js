// Every request to the server. The routes are in docs/api.md.

import { t, wordFor } from "./language.js";
import { forTab } from "./memory.js";

/** `status` is 0 if the server didn't answer. */
export class Refusal extends Error {
  constructor(status, { code, message }) {
    super(message);
    Object.assign(this, { status, code });
  }
}

/** An error in the user's language where there are words for it, or else in the server's. */
export function explain(error) {
  return wordFor(t.errors, error.code) ?? error.message;
}

/** A path under a conversation. */
export function pathOf(conversation, ...parts) {
  return ["api/conversations", ...[conversation, ...parts].map(encodeURIComponent)].join("/");
}

export async function request(path, { method = "GET", query, json, body, headers, signal } = {}) {
  // A real token is ASCII. With anything else, fetch would throw instead of getting its 401.
  const token = forTab.get("token")?.replace(/[^!-~]/g, "?") ?? "";
  const sent = { ...headers, Authorization: `Bearer ${token}` };
  if (json) sent["Content-Type"] = "application/json";
  else if (body) sent["Content-Type"] = "application/octet-stream";
  const address = query ? `${path}?${new URLSearchParams(query)}` : path;
  const options = { method, headers: sent, body: json ? JSON.stringify(json) : body, signal };
  const response = await fetch(address, options).catch(() => {
    signal?.throwIfAborted();
    throw new Refusal(0, { code: "unreachable" });
  });
  if (response.ok) return response;
  if (response.status === 401) dispatchEvent(new Event("locked"));
  // A proxy's error has no JSON.
  const failure = await response.json().catch(() => null);
  throw new Refusal(response.status, failure?.error ?? { message: `HTTP ${response.status}` });
}

export async function get(path, options) {
  return (await request(path, options)).json();
}

export async function post(path, options) {
  const response = await request(path, { ...options, method: "POST" });
  return response.status === 204 ? null : response.json();
}

export async function remove(path, options) {
  await request(path, { ...options, method: "DELETE" });
}
