// The clustering task's question card, which adds "which group?" and a question about the selection.

import { createPager, createSegments, createSwatch } from "../controls.js";
import { h, setChildren } from "../dom.js";
import { formatCount, formatDistance, formatInteger } from "../format.js";
import { createDetails, createImage, createSummary } from "../items.js";
import { getCategoryColor } from "../map/colors.js";
import { createQuestionCard } from "../question.js";
import { getGroupLabel } from "./group_labels.js";
import { pickGroup } from "./group_picker.js";

export const SELECTION_PAGE_SIZE = 24;
// With this many named groups, the card asks "which group?" unless the user has chosen a kind.
const MIN_NAMED_GROUPS = 2;
const KIND_LABELS = { pair: "Pair", group: "Group" };

export const getQuestionKind = ({ questionKind, status }) =>
  questionKind ?? (Object.keys(status.groupNames).length >= MIN_NAMED_GROUPS ? "group" : "pair");

export const createClusteringQuestionCard = (page) =>
  createQuestionCard(page, {
    title: "Do these two belong together?",
    stateKeys: ["selection", "questionKind", "skippedRow", "groupLabels"],
    accessory: [createKindSwitch(page), createPickedDistance(page)],
    getQuestion(state) {
      const { selection, pickedItems, skippedRow, status: { rowQuestion } } = state;
      if (selection) return createSelectionQuestion(page, selection);
      const asksGroup = getQuestionKind(state) === "group" && !pickedItems.length && rowQuestion && rowQuestion.item.id !== skippedRow;
      return asksGroup ? createGroupQuestion(page, rowQuestion) : null;
    },
  });

function createGroupQuestion(page, { item, groups }) {
  const { state } = page;
  async function assignOtherGroup(button) {
    const group = await pickGroup(page, button, { title: `Put ${item.label} in` });
    return group !== null && page.assignGroup([item.id], group);
  }
  const candidates = groups.map((group, index) => ({
    name: String(index + 1),
    shortcut: String(index + 1),
    className: "candidate",
    label: [createSwatch(getCategoryColor(group)), h("span.line", getGroupLabel(state, group))],
    submit: () => page.sendCommand({ type: "assign_group", ids: [item.id], group }),
  }));
  return {
    key: `row ${item.id} ${groups}`,
    kind: "group",
    items: [item],
    caption: `Question ${formatInteger(state.status.stepCount + 1)}`,
    title: "Which group does this belong to?",
    body: h("div.single", h("div.tag", { "data-item": item.id }, h("b.letter", "A"), item.label), createDetails(state.dataset, item, Infinity)),
    choices: [
      ...candidates,
      { name: "other", label: "Another…", shortcut: "O", className: "unsure", submit: assignOtherGroup },
      // The suggested row is a function of the answers, so a pair is asked until it changes.
      { name: "unsure", label: "Unsure", shortcut: "U", submit: () => page.setState({ skippedRow: item.id }) },
    ],
  };
}

function createSelectionQuestion(page, selection) {
  const { ids, excludedIds, offset, items } = selection;
  const selectedIds = ids.filter((id) => !excludedIds.has(id));

  async function storeSelection(command) {
    const reply = await command;
    if (reply) page.setState({ selection: null });
    return reply;
  }
  async function moveSelection(button) {
    const group = await pickGroup(page, button, { title: `Move ${formatCount(selectedIds.length, "item")} to` });
    return group !== null && storeSelection(page.assignGroup(selectedIds, group));
  }
  const toggleItem = (id) => page.setState({ selection: { ...selection, excludedIds: excludedIds.symmetricDifference(new Set([id])) } });
  const createToggle = (item) =>
    h(item.image ? "button.item.thumbnail" : "button.item",
      { role: "checkbox", "aria-checked": !excludedIds.has(item.id), "data-item": item.id, "data-key": item.id, onclick: () => toggleItem(item.id) },
      h("i.checkmark"), item.image ? createImage(item) : createSummary(page.state, item));

  return {
    key: ids,
    caption: "Your selection",
    title: `Do these ${formatInteger(selectedIds.length)} belong together?`,
    body: [
      h("div.item-list", items.map(createToggle)),
      createPager({ offset, pageSize: SELECTION_PAGE_SIZE, total: ids.length, onChange: (target) => page.showSelectionPage(selection, target) }),
    ],
    choices: [
      {
        name: "same",
        label: "These belong together",
        shortcut: "S",
        className: "same.wide",
        isDisabled: selectedIds.length < 2,
        submit: () => storeSelection(page.sendCommand({ type: "link_rows", ids: selectedIds })),
      },
      { name: "move", label: "Move…", shortcut: "M", className: "unsure", isDisabled: !selectedIds.length, submit: moveSelection },
    ],
    isCancellable: true,
  };
}

function createKindSwitch(page) {
  const element = h("span.segmented.compact", { role: "group", "aria-label": "Kind of question" });
  page.subscribe(["status", "questionKind", "selection", "pickedItems"], (state) => {
    element.hidden = !state.status || Boolean(state.selection) || state.pickedItems.length > 0;
    if (state.status) setChildren(element, createSegments(KIND_LABELS, getQuestionKind(state), (questionKind) => page.setState({ questionKind, skippedRow: null })));
  });
  return element;
}

/** A suggested pair shows no distance, because the model's estimate would bias the answer. */
function createPickedDistance(page) {
  const element = h("span.distance");
  page.subscribe(["pickedItems", "view"], async ({ pickedItems, view }) => {
    setChildren(element);
    if (pickedItems.length !== 2 || !view) return;
    const [a, b] = pickedItems.map(({ id }) => id);
    const reply = await page.sendQuery({ type: "get_distance", a, b, view: view.revision }).catch(page.reportError);
    if (reply && page.state.pickedItems === pickedItems) setChildren(element, `distance ${formatDistance(reply.distance)}`);
  });
  return element;
}
