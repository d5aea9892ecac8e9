import { el } from "../dom.js";

/** A link to another site, which learns nothing of this page. Any other address stays text. */
export function outsideLink(href, content) {
  if (!/^(https?:\/\/|mailto:)/i.test(href)) return content;
  return el("a", { href, title: href, target: "_blank", rel: "noopener noreferrer" }, content);
}

export function linkList(links) {
  const item = ({ url, title, excerpt }) =>
    el(
      "li",
      {},
      outsideLink(url, title || url),
      el("span.faint", {}, URL.canParse(url) && new URL(url).hostname),
      excerpt && el("p", {}, excerpt),
    );
  return el("ul.links", {}, links.map(item));
}
