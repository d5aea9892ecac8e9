// The address's fragment names the open conversation. In the printed link it holds the token.

import { forTab } from "./memory.js";

const fragment = () => new URLSearchParams(location.hash.slice(1));

/** Moves a token out of the address, and so out of bookmarks and screenshots. */
export function takeToken() {
  const token = fragment().get("token");
  if (token === null) return false;
  forTab.set("token", token);
  showConversation(conversationInAddress(), { replace: true });
  return true;
}

export function conversationInAddress() {
  return fragment().get("c");
}

export function showConversation(id, { replace = false } = {}) {
  const address = location.pathname + (id ? `#${new URLSearchParams({ c: id })}` : "");
  history[replace ? "replaceState" : "pushState"](null, "", address);
}
