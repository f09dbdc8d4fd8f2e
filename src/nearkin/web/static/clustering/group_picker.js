// A popover in which the user picks a group by typing part of its name, or names a new one.

import { createSwatch, positionPopover } from "../controls.js";
import { h, setChildren } from "../dom.js";
import { formatInteger } from "../format.js";
import { createIcon } from "../icons.js";
import { getCategoryColor } from "../map/colors.js";
import { getGroupLabel } from "./group_labels.js";

/** Resolve to a group's id, to a new name if `allowsNewName`, or to null on cancelling. */
export function pickGroup(page, anchor, { title, excludedId, allowsNewName = true }) {
  const { promise, resolve } = Promise.withResolvers();
  const groups = (page.state.view?.groups ?? [])
    .filter(({ id }) => id !== excludedId)
    .map(({ id, size }) => ({ value: id, size, label: getGroupLabel(page.state, id) }))
    .sort((a, b) => a.label.localeCompare(b.label, undefined, { numeric: true }));
  const placeholder = allowsNewName ? "Find a group, or name a new one" : "Find a group";
  const input = h("input", { type: "search", "aria-label": title, placeholder, maxlength: 200, oninput: renderOptions, onkeydown: handleKey });
  const list = h("div.options", { role: "listbox", "aria-label": "Groups" });
  const popover = h("div.popover.group-picker", { popover: true }, h("h2", title), h("label.search-box", createIcon("search"), input), list);
  let activeIndex = 0;

  function closePicker(value) {
    resolve(value);
    popover.remove();
    page.root.focus({ preventScroll: true });
  }

  function activateOption(index) {
    activeIndex = Math.min(Math.max(index, 0), list.children.length - 1);
    [...list.children].forEach((option, other) => option.setAttribute("aria-selected", other === activeIndex));
  }

  function renderOptions() {
    const name = input.value.trim();
    const isExact = ({ label }) => label.toLowerCase() === name.toLowerCase();
    const matches = groups.filter(({ label }) => label.toLowerCase().includes(name.toLowerCase())).sort((a, b) => isExact(b) - isExact(a));
    const createOption = (value, ...children) => h("button", { role: "option", tabindex: -1, onclick: () => closePicker(value) }, children);
    setChildren(list,
      matches.map(({ value, label, size }) => createOption(value, createSwatch(getCategoryColor(value)), h("span.line", label), h("span.numeric", formatInteger(size)))),
      allowsNewName && name && !matches.some(isExact) && createOption(name, createIcon("plus"), h("span.line", `New group “${name}”`)));
    activateOption(0);
  }

  function handleKey(event) {
    const step = { ArrowDown: 1, ArrowUp: -1 }[event.key];
    if (event.isComposing || !(step || ["Enter", "Escape"].includes(event.key))) return;
    event.preventDefault();
    if (event.key === "Escape") return closePicker(null);
    if (!step) return list.children[activeIndex]?.click();
    activateOption(activeIndex + step);
    list.children[activeIndex]?.scrollIntoView({ block: "nearest" });
  }

  popover.addEventListener("toggle", ({ newState }) => newState === "closed" && (resolve(null), popover.remove()));
  renderOptions();
  positionPopover(page.root.appendChild(popover), anchor);
  popover.showPopover();
  input.focus();
  return promise;
}
