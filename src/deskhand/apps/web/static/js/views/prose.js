// An answer, from the tree that the server made of its Markdown. Only the tags here can appear.

import { el } from "../dom.js";
import { block, highlighted } from "./code.js";
import { figureView } from "./figures.js";
import { outsideLink } from "./links.js";

const PLAIN_TAGS = new Set("p blockquote ul li hr br code em strong s thead tbody tr".split(" "));

export function prose(nodes, steps) {
  return nodes.map((node) => {
    const children = prose(node.children ?? [], steps);
    switch (node.tag) {
      case "text":
        return node.text;
      case "span":
        return highlighted(node);
      case "figure":
        return figureView(node.figure, steps);
      case "a":
        return outsideLink(node.href, children);
      case "heading": // below the question's h2
        return el(`h${Math.min(node.level + 2, 6)}`, {}, children);
      case "ol":
        return el("ol", { start: node.start }, children);
      case "pre":
        return block(children);
      case "table":
        return el("div.wide", { tabindex: 0 }, el("table", {}, children));
      case "th":
      case "td":
        return el(node.tag, { "data-align": node.align }, children);
      default:
        return PLAIN_TAGS.has(node.tag) ? el(node.tag, {}, children) : children;
    }
  });
}
