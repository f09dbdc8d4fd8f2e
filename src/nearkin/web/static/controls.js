// Small controls that several panels share.

import { h, setChildren } from "./dom.js";
import { capitalize, formatInteger } from "./format.js";
import { createIcon } from "./icons.js";

const PRESERVED_SUFFIX_LENGTH = 10;

export const createIconButton = (iconName, label, onclick, attributes = {}) =>
  h("button.tool", { "aria-label": label, title: label, onclick, ...attributes }, createIcon(iconName));

export const createSwatch = (color) => h("span.swatch", { style: { background: color } });

/** Return a button for each of `verdicts`, with `current` pressed. `key` prefixes their `data-key`. */
export const createVerdictButtons = ({ verdicts, current, key, subject, onSelect }) =>
  verdicts.map((verdict) =>
    createIconButton(verdict, `${capitalize(verdict)}: ${subject}`, () => verdict !== current && onSelect(verdict), {
      "aria-pressed": verdict === current,
      "data-verdict": verdict,
      "data-key": `${key}-${verdict}`,
    }));

/** Return `text` on one line. If it overflows, its middle is elided, since similar names often differ at the end. */
export function createElidedText(text) {
  const characters = [...text];
  const split = characters.length > 2 * PRESERVED_SUFFIX_LENGTH - 4 ? -PRESERVED_SUFFIX_LENGTH : characters.length;
  return h("span.elided", { title: text, dir: "auto" }, h("span", characters.slice(0, split).join("")), h("span", characters.slice(split).join("")));
}

/** Return buttons for the first, previous, next and last page, or null if one page holds all.
 * `onChange(offset, direction)` receives the first index of the requested page. */
export function createPager({ offset, pageSize, total, onChange }) {
  if (offset === 0 && total <= pageSize) return null;
  const end = Math.min(offset + pageSize, total);
  const createButton = (direction, target, disabled) =>
    createIconButton(direction, `${capitalize(direction)} page`, () => onChange(Math.max(target, 0), direction), { disabled, "data-key": `page-${direction}` });
  return h("nav.pager", { "aria-label": "Pages" },
    createButton("first", 0, offset === 0),
    createButton("previous", offset - pageSize, offset === 0),
    h("span.numeric", `${formatInteger(offset + 1)}–${formatInteger(end)} of ${formatInteger(total)}`),
    createButton("next", end, end === total),
    createButton("last", total - pageSize, end === total));
}

/** Return a row of toggle buttons for `labels`, an object from value to label, with `current` pressed. */
export const createSegments = (labels, current, onSelect) =>
  Object.entries(labels).map(([value, label]) =>
    h("button", { "aria-pressed": value === current, "data-key": value, onclick: () => onSelect(value) }, label));

/** Return {isActive, runWhenInactive(callback)}. The guard is active while the pointer is over
 * `element` and no key has been pressed since it moved. Only the latest deferred callback runs. */
export function createHoverGuard(element) {
  let deferred = null;
  const guard = { isActive: false, runWhenInactive: (callback) => (guard.isActive ? (deferred = callback) : callback()) };
  function deactivateGuard() {
    const callback = deferred;
    [guard.isActive, deferred] = [false, null];
    element.getRootNode().removeEventListener("keydown", deactivateGuard, true);
    callback?.();
  }
  element.addEventListener("pointermove", ({ pointerType }) => {
    if (pointerType === "touch") return;
    guard.isActive = true;
    element.getRootNode().addEventListener("keydown", deactivateGuard, true);
  });
  element.addEventListener("pointerleave", deactivateGuard);
  return guard;
}

/** Return `setEntries(entries, {force})`, which reconciles the children of `list` by `getKey(entry)`.
 * `createRow(entry)` returns {element, updateRow(entry)}. While the pointer is over `list`, rows are
 * updated in place, and those that have gone are disabled; none is moved, added or removed. */
export function createStableList(list, { getKey, createRow }) {
  const guard = createHoverGuard(list);
  const rows = new Map();
  let latest = new Map();

  function reconcileRows() {
    for (const [key, { element }] of rows) if (!latest.has(key) && rows.delete(key)) element.remove();
    [...latest].forEach(([key, entry], index) => {
      if (!rows.has(key)) rows.set(key, createRow(entry)).get(key).updateRow(entry);
      const { element } = rows.get(key);
      if (list.children[index] !== element) list.insertBefore(element, list.children[index] ?? null);
    });
  }

  return (entries, { force = false } = {}) => {
    latest = new Map(entries.map((entry) => [getKey(entry), entry]));
    for (const [key, { element, updateRow }] of rows) {
      element.inert = !latest.has(key);
      if (latest.has(key)) updateRow(latest.get(key));
    }
    if (force || !rows.size) reconcileRows();
    else guard.runWhenInactive(reconcileRows);
  };
}

/** Return a row for `createStableList` whose children are `renderChildren(entry)`. */
export const createRenderedRow = (element, renderChildren) => ({ element, updateRow: (entry) => setChildren(element, renderChildren(entry)) });

/** Position `popover` beside `anchor`, on the side with more space, and within the window. */
export function positionPopover(popover, anchor) {
  const { top, bottom, left, right } = anchor.getBoundingClientRect();
  const { clientWidth, clientHeight } = document.documentElement;
  const isBelow = top < clientHeight - bottom;
  const isLeftAligned = left < clientWidth - right;
  Object.assign(popover.style, {
    top: isBelow ? `${bottom + 6}px` : "auto",
    bottom: isBelow ? "auto" : `${clientHeight - top + 6}px`,
    left: isLeftAligned ? `${left}px` : "auto",
    right: isLeftAligned ? "auto" : `${clientWidth - right}px`,
    maxHeight: `${(isBelow ? clientHeight - bottom : top) - 16}px`,
  });
}

/** Make `button` toggle `popover` beside itself, and return both. */
export function attachPopover(button, popover) {
  button.popoverTargetElement = popover;
  popover.addEventListener("beforetoggle", () => positionPopover(popover, button));
  return [button, popover];
}
