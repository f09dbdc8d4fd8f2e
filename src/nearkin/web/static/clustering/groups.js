// The Groups tab: the group count, and each group's name, size and typical members.

import { createHoverGuard, createIconButton, createStableList, createSwatch } from "../controls.js";
import { h, setChildren } from "../dom.js";
import { formatInteger } from "../format.js";
import { createIcon } from "../icons.js";
import { createItemButton, selectSummaryColumns } from "../items.js";
import { getCategoryColor } from "../map/colors.js";
import { getGroupLabel } from "./group_labels.js";
import { createNameInput } from "./group_name.js";

// With more groups than this, the list has a filter.
const MAX_UNFILTERED_GROUPS = 12;

export const groupsTab = { name: "groups", label: "Groups", create: createGroupsPanel };

function createGroupsPanel(page) {
  const [list, notes] = [h("ul.groups.scroller", { onkeydown: handleTabKey }), h("div.panel-footer")];
  const filter = h("input", { type: "search", "aria-label": "Find a group", placeholder: "Find a group", oninput: () => renderGroups(true) });
  const filterBox = h("label.search-box", { hidden: true }, createIcon("search"), filter);
  const setGroups = createStableList(list, { getKey: ({ id }) => id, createRow: ({ id }) => createGroupRow(page, id) });

  /** Tab moves from one name to the next, so that a list of names can be typed in one go. */
  function handleTabKey(event) {
    if (event.key !== "Tab" || !event.target.matches(".name")) return;
    const names = [...list.querySelectorAll(".name")];
    const next = names[names.indexOf(event.target) + (event.shiftKey ? -1 : 1)];
    if (!next) return;
    event.preventDefault();
    next.focus();
  }

  function renderGroups(force) {
    const { view } = page.state;
    if (!view) return;
    filterBox.hidden = view.groups.length <= MAX_UNFILTERED_GROUPS && !filter.value;
    const text = filter.value.trim().toLowerCase();
    setGroups(view.groups.filter(({ id }) => getGroupLabel(page.state, id).toLowerCase().includes(text)), { force });
    setChildren(notes, view.notes.map((note) => h("p.note", note)));
  }

  page.subscribe(["view", "groupLabels", "browser"], () => renderGroups(false));
  return [createGroupCountControl(page), filterBox, list, notes];
}

function createGroupCountControl(page) {
  const input = h("input", { type: "number", min: 1, max: page.state.dataset.rowCount, "aria-label": "Number of groups" });
  const automatic = h("input", { type: "checkbox", role: "switch", "aria-label": "Find the number of groups" });
  let pendingCount = 0;

  function renderCount() {
    const { status, view } = page.state;
    if (pendingCount) return;
    automatic.checked = status?.groupCount === null;
    if (!input.matches(":focus")) input.value = status?.groupCount ?? view?.groups.length ?? "";
  }
  // The input shows the requested count at once, so that quick clicks accumulate.
  async function setCount(count) {
    if (count !== null) input.value = count;
    pendingCount++;
    await page.sendCommand({ type: "set_group_count", count });
    pendingCount--;
    renderCount();
  }
  const stepCount = (delta) => input.valueAsNumber + delta >= 1 && setCount(input.valueAsNumber + delta);

  input.addEventListener("change", () => input.value && setCount(Math.round(input.valueAsNumber)));
  input.addEventListener("blur", renderCount);
  automatic.addEventListener("change", () => setCount(automatic.checked ? null : input.valueAsNumber));
  page.subscribe(["status", "view"], renderCount);
  return h("div.group-count",
    h("div.stepper", createIconButton("minus", "One group fewer", () => stepCount(-1)), input, createIconButton("plus", "One group more", () => stepCount(1))),
    h("span", "groups"),
    h("label.switch", automatic, "Find for me"));
}

function createGroupRow(page, id) {
  const color = getCategoryColor(id);
  const { input, renderName } = createNameInput(page, () => id);
  const size = h("span.numeric");
  const onclick = () => page.setState({ browser: page.state.browser?.group === id ? null : { group: id, order: page.state.browser?.order ?? "typical" } });
  const openButton = h("button.open-group", { onclick, title: "Open this group" }, size, createIcon("next"));
  const bar = h("i.bar", { style: { "--color": color } });
  const members = h("div.item-list");
  const membersGuard = createHoverGuard(members);
  let displayedKey = null;

  function updateRow(group) {
    const { dataset, view, browser } = page.state;
    renderName();
    size.textContent = formatInteger(group.size);
    openButton.setAttribute("aria-label", `Open ${input.placeholder}`);
    openButton.setAttribute("aria-pressed", browser?.group === id);
    bar.style.setProperty("--fraction", group.size / view.maxGroupSize);
    const key = `${group.typicalItems.map((item) => item.id)} ${dataset.kind === "table" && selectSummaryColumns(page.state)}`;
    if (key === displayedKey) return;
    displayedKey = key;
    membersGuard.runWhenInactive(() => setChildren(members, group.typicalItems.map((item) => createItemButton(page, item, { isCompact: true }))));
  }
  return { element: h("li", { "data-group": id }, h("div.row", createSwatch(color), input, openButton), bar, members), updateRow };
}
