// Build elements. Strings only ever become text nodes, so user text is never parsed as HTML.

const SVG_NAMESPACE = "http://www.w3.org/2000/svg";

/** Flatten `children`, and drop the falsy values that conditional expressions leave. */
const normalizeChildren = (children) => children.flat(Infinity).filter((child) => child || child === 0);

function initializeElement(element, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) {
    if (name.startsWith("on")) element.addEventListener(name.slice(2), value);
    else if (name === "style") for (const declaration of Object.entries(value)) element.style.setProperty(...declaration);
    else if (name.startsWith("aria-") && value != null) element.setAttribute(name, value);
    else if (value !== false && value != null) element.setAttribute(name, value === true ? "" : value);
  }
  element.append(...normalizeChildren(children));
  return element;
}

/** Hyperscript: `h("button.primary", {onclick}, "Save")`. The attributes are optional. */
export function h(selector, ...rest) {
  const [tag, ...classes] = selector.split(".");
  const element = document.createElement(tag);
  if (classes.length) element.className = classes.join(" ");
  return initializeElement(element, rest[0]?.constructor === Object ? rest.shift() : {}, rest);
}

/** Hyperscript for SVG elements. */
export const svg = (tag, attributes, ...children) =>
  initializeElement(document.createElementNS(SVG_NAMESPACE, tag), attributes, children);

/** Replace the children of `parent`. The focus moves to the new control with the same `data-key`. */
export function setChildren(parent, ...children) {
  const focused = parent.getRootNode().activeElement;
  const hadFocus = parent.contains(focused);
  parent.replaceChildren(...normalizeChildren(children));
  if (!hadFocus) return;
  const replacement = [...parent.querySelectorAll("[data-key]:enabled")].find(({ dataset }) => dataset.key === focused.dataset.key);
  if (!replacement && parent.tabIndex < 0) parent.tabIndex = -1;
  (replacement ?? parent).focus({ preventScroll: true });
}

export function downloadBlob(blob, fileName) {
  const url = URL.createObjectURL(blob);
  h("a", { href: url, download: fileName }).click();
  setTimeout(() => URL.revokeObjectURL(url), 60_000);
}
