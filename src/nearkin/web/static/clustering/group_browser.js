// The group browser: page through a group's members, move or confirm them, and merge or split the group.
//
// A page keeps its members and their confidence while it is displayed, whatever the model concludes
// from the user's corrections. Turning the page takes in what has been learned meanwhile.
// The browser adds `page.confirmMembers(event)` and `page.moveMembers()`.

import { createIconButton, createPager, createSegments, createSwatch } from "../controls.js";
import { h, setChildren } from "../dom.js";
import { formatCount, formatInteger } from "../format.js";
import { createIcon } from "../icons.js";
import { getCategoryColor } from "../map/colors.js";
import { MIN_DISPLAY_MS, scrollToHiddenTarget } from "../question.js";
import { getGroupLabel } from "./group_labels.js";
import { createNameInput } from "./group_name.js";
import { pickGroup } from "./group_picker.js";
import { createMemberList } from "./member_list.js";

const ORDER_LABELS = { typical: "Most typical", uncertain: "Least sure" };

export function createGroupBrowser(page) {
  const { state } = page;
  const members = createMemberList(page, toggleMember);
  const { input: nameInput, renderName } = createNameInput(page, () => listing.group);
  const [swatch, size, orderButtons, pager] = [h("span"), h("span.numeric"), h("div.segmented", { role: "group", "aria-label": "Order" }), h("div")];
  const mergeButton = h("button.secondary", { onclick: mergeGroup }, createIcon("merge"), "Merge…");
  const splitButton = h("button.secondary", { onclick: splitGroup }, createIcon("split"), "Split");
  const moveButton = h("button.secondary", { onclick: moveMembers, "aria-keyshortcuts": "M" });
  const confirmButton = h("button.primary", { onclick: confirmMembers, "aria-keyshortcuts": "C" });
  const panel = h("section.group-browser", { hidden: true, tabindex: -1, "aria-label": "Members of a group", onkeydown: handleArrowKey },
    h("div.row.title", swatch, nameInput, size, createIconButton("close", "Back to the map", () => page.setState({ browser: null }))),
    h("div.row.actions", orderButtons, mergeButton, splitButton),
    members.element,
    h("div.row.footer", pager, moveButton, confirmButton));

  let listing = null; // {group, order, revision, ids, confidence, start, end}: ids[start:end] are displayed.
  let selectedIds = new Set();
  let lastToggledId = null;
  let unlockTime = 0;
  let unlockTimer = null;
  let queue = Promise.resolve();
  let pendingCount = 0;

  const getPageIds = () => Array.from(listing.ids.slice(listing.start, listing.end));
  const getUnconfirmedIds = () => getPageIds().filter((id) => !selectedIds.has(id) && getStatus(id).kind === "open");

  function getStatus(id) {
    const assigned = state.history?.assignedGroups.get(id);
    if (assigned !== undefined) return { kind: assigned === listing.group ? "confirmed" : "moved", group: assigned };
    return { kind: "open", group: listing.group, confidence: listing.confidence[id] };
  }

  /** Run the browser's operations one at a time, so that each sees the result of the one before. */
  function enqueueOperation(operation) {
    panel.setAttribute("aria-busy", ++pendingCount > 0);
    queue = queue.then(operation).catch(page.reportError).finally(() => panel.setAttribute("aria-busy", --pendingCount > 0));
    return queue;
  }

  async function fetchListing({ group, order }) {
    const { revision } = state.view;
    return { group, order, revision, ids: (await page.sendQuery({ type: "get_members", view: revision, group, order })).ids };
  }

  /** Display the page of `source` that starts at `position`, or ends there if `isBackward`. */
  async function showPage(source, position, isBackward = false) {
    const maxPageSize = members.getMaxPageSize(panel.parentElement);
    const items = await page.fetchItems(isBackward ? source.ids.slice(Math.max(0, position - maxPageSize), position) : source.ids.slice(position, position + maxPageSize));
    if (state.browser?.group !== source.group) return;
    panel.hidden = false;
    const count = members.setItems(items, isBackward);
    listing = { ...source, confidence: state.view.confidence, start: isBackward ? position - count : position, end: isBackward ? position : position + count };
    selectedIds = new Set();
    unlockTime = performance.now() + MIN_DISPLAY_MS;
    confirmButton.setAttribute("aria-disabled", true);
    clearTimeout(unlockTimer);
    unlockTimer = setTimeout(() => confirmButton.setAttribute("aria-disabled", false), MIN_DISPLAY_MS);
    renderPanel();
  }

  /** Keep the members up to `boundary` that are still in the group, and follow them by all others. */
  async function refreshListing(boundary) {
    const current = listing.revision === state.view.revision ? listing : await fetchListing(listing);
    const isMember = (id) => (state.history?.assignedGroups.get(id) ?? state.view.labels[id]) === listing.group;
    const visited = new Set(listing.ids.slice(0, boundary));
    const head = [...visited].filter(isMember);
    return [{ ...current, ids: [...head, ...Array.from(current.ids).filter((id) => !visited.has(id) && isMember(id))] }, head.length];
  }

  async function turnPage(direction) {
    const [source, boundary] = await refreshListing({ first: 0, previous: listing.start, next: listing.end, last: listing.end }[direction]);
    if (direction === "first" || (direction === "previous" && boundary === 0)) return showPage(source, 0);
    if (direction === "last" || boundary === source.ids.length) return showPage(source, source.ids.length, true);
    return showPage(source, boundary, direction === "previous");
  }

  function handleArrowKey(event) {
    const direction = { ArrowLeft: listing.start > 0 && "previous", ArrowRight: listing.end < listing.ids.length && "next" }[event.key];
    if (!direction || event.target === nameInput || event.altKey || event.metaKey) return;
    event.preventDefault();
    if (!pendingCount) enqueueOperation(() => turnPage(direction));
  }

  /** With Shift, the range from the last toggled member is selected. */
  function toggleMember(id, { shiftKey }) {
    const ids = getPageIds();
    const ends = [ids.indexOf(lastToggledId), ids.indexOf(id)].sort((a, b) => a - b);
    selectedIds = shiftKey && ends[0] >= 0 ? selectedIds.union(new Set(ids.slice(ends[0], ends[1] + 1))) : selectedIds.symmetricDifference(new Set([id]));
    lastToggledId = id;
    renderPanel();
  }

  async function moveMembers() {
    if (!state.browser || !selectedIds.size) return;
    const ids = [...selectedIds];
    const group = await pickGroup(page, moveButton, { title: `Move ${formatCount(ids.length, "item")} to`, excludedId: listing.group });
    panel.focus({ preventScroll: true });
    if (group === null) return;
    await enqueueOperation(async () => {
      const reply = await page.assignGroup(ids, group);
      if (!reply) return;
      await page.loadHistory();
      selectedIds = selectedIds.difference(new Set(ids));
      renderPanel();
      page.reportStep(`Moved ${formatCount(ids.length, "item")} to ${getGroupLabel(state, reply.group)}.`);
    });
  }

  /** Confirm the displayed members that are neither selected nor moved. Without a selection, turn the page. */
  function confirmMembers(event) {
    if (!state.browser || !listing || event.detail > 1) return false;
    if (scrollToHiddenTarget(page, members.element, event)) return false;
    return enqueueOperation(async () => {
      const ids = getUnconfirmedIds();
      if (event.timeStamp < unlockTime - 1 || !ids.length) return false;
      if (!(await page.assignGroup(ids, listing.group))) return false;
      await page.loadHistory();
      page.reportStep(`Confirmed ${formatCount(ids.length, "item")} in ${getGroupLabel(state, listing.group)}.`);
      if (!selectedIds.size && listing.end < listing.ids.length) await turnPage("next");
      return true;
    });
  }

  /** Store a merge or split, and display its result, even with Auto-update off. */
  const restructureGroup = (message, getOpenGroup, describeStep) =>
    enqueueOperation(async () => {
      const reply = await page.sendCommand({ ...message, view: state.view.revision });
      if (!reply) return;
      await page.updateView();
      page.setState({ browser: { order: listing.order, group: getOpenGroup(reply) } });
      page.reportStep(describeStep(reply));
    });

  async function mergeGroup() {
    const { group } = listing;
    const other = await pickGroup(page, mergeButton, { title: `Merge ${getGroupLabel(state, group)} into`, excludedId: group, allowsNewName: false });
    if (other === null) return;
    const text = `Merged ${getGroupLabel(state, group)} into ${getGroupLabel(state, other)}.`;
    restructureGroup({ type: "merge_groups", groups: [other, group] }, (reply) => reply.group, () => text);
  }

  function splitGroup(event) {
    if (event.detail > 1) return;
    const label = getGroupLabel(state, listing.group);
    restructureGroup({ type: "split_group", group: listing.group }, (reply) => reply.group, () => `Split ${label}. This is the new group.`);
  }

  function renderPanel() {
    const group = listing && state.view.groups.find(({ id }) => id === listing.group);
    if (!group) return;
    const { ids, start, end, order } = listing;
    const unconfirmedCount = getUnconfirmedIds().length;
    members.renderStatuses(selectedIds, getStatus);
    renderName();
    setChildren(swatch, createSwatch(getCategoryColor(group.id)));
    size.textContent = `Group ${group.id} · ${formatCount(group.size, "item")}`;
    setChildren(orderButtons, createSegments(ORDER_LABELS, order, (selected) => page.setState({ browser: { group: group.id, order: selected } })));
    setChildren(pager, createPager({ offset: start, pageSize: end - start, total: ids.length, onChange: (_, direction) => enqueueOperation(() => turnPage(direction)) }));
    const createLabel = (text, key) => [text, h("kbd", { "aria-hidden": true }, key)];
    setChildren(moveButton, createLabel(selectedIds.size ? `Move ${formatInteger(selectedIds.size)}…` : "Move…", "M"));
    setChildren(confirmButton, createLabel(unconfirmedCount === end - start ? `Confirm these ${unconfirmedCount}` : `Confirm the other ${unconfirmedCount}`, "C"));
    moveButton.disabled = !selectedIds.size;
    confirmButton.disabled = !unconfirmedCount;
    mergeButton.disabled = state.view.groups.length < 2;
    splitButton.disabled = group.size < 2;
  }

  page.subscribe(["browser"], ({ browser }) => {
    if (!browser) {
      if (panel.matches(":focus-within")) page.root.focus({ preventScroll: true });
      panel.hidden = true;
      return;
    }
    enqueueOperation(async () => {
      if (state.browser !== browser) return;
      await showPage(await fetchListing(browser), 0);
      panel.focus();
    });
  });
  page.subscribe(["view", "history", "groupLabels"], ({ view, browser }) => {
    if (browser && !view.groups.some(({ id }) => id === browser.group)) page.setState({ browser: null });
    else if (browser) renderPanel();
  });

  // A new height changes how many members fit. The selection is kept for those still displayed.
  let lastHeight = 0;
  new ResizeObserver(([{ borderBoxSize: [{ blockSize, inlineSize }] }]) => {
    const isResized = lastHeight && blockSize && inlineSize;
    lastHeight = blockSize;
    if (!isResized) return;
    enqueueOperation(async () => {
      const kept = selectedIds;
      await showPage(listing, listing.start);
      selectedIds = kept.intersection(new Set(getPageIds()));
      renderPanel();
    });
  }).observe(panel);

  Object.assign(page, { confirmMembers, moveMembers });
  return panel;
}
