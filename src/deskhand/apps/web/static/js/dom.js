// Builds elements. Strings only ever become text nodes or attribute values, never markup.
// A function in place of a string is called again by `retell`, when the language changes.

const tellers = new WeakMap();

/** `spec` is a tag with classes, as in `p.faint`. An attribute that is `true` is set, and empty. */
export function el(spec, attributes = {}, ...children) {
  const [tag, ...classes] = spec.split(".");
  const element = document.createElement(tag);
  if (classes.length) element.classList.add(...classes);
  for (const [name, value] of Object.entries(attributes)) {
    if (name.startsWith("on")) element.addEventListener(name.slice(2), value);
    else if (typeof value === "function") tell(element, () => element.setAttribute(name, value()));
    else if (value === true) element.setAttribute(name, "");
    else if (isShown(value)) element.setAttribute(name, value);
  }
  append(element, children);
  return element;
}

/** Replaces the children. As in `el`, lists are flattened, and false and null are left out. */
export function fill(element, ...children) {
  element.replaceChildren();
  append(element, children);
}

export function retell() {
  for (const element of document.querySelectorAll("[data-told]")) {
    for (const teller of tellers.get(element)) teller();
  }
}

function append(element, children) {
  for (const child of children.flat(Infinity).filter(isShown)) {
    element.append(typeof child === "function" ? phrase(child) : child);
  }
}

function phrase(say) {
  const span = document.createElement("span");
  tell(span, () => (span.textContent = say()));
  return span;
}

function tell(element, teller) {
  tellers.set(element, [...(tellers.get(element) ?? []), teller]);
  element.dataset.told = "";
  teller();
}

function isShown(value) {
  return value !== false && value !== null && value !== undefined && value !== "";
}
