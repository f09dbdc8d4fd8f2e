// The clustering task: its state, panels and shortcuts.

import { h } from "../dom.js";
import { historyTab } from "../history.js";
import { createMapPanel } from "../map/panel.js";
import { loadPreference, savePreference } from "../preferences.js";
import { revertByUndo } from "../shortcuts.js";
import { createClusteringActions } from "./actions.js";
import { columnsTab } from "./columns.js";
import { createEffectPanel } from "./effect.js";
import { createGroupBrowser } from "./group_browser.js";
import { groupsTab } from "./groups.js";
import { createClusteringQuestionCard } from "./questions.js";
import { searchTab } from "./search.js";

export const clusteringTask = {
  initialState: {
    view: null, // What was learned: coordinates, labels, groups. It may lag behind `status`.
    effect: null, // How `view` differs from the previous one.
    groupLabels: new Map(), // The displayed name of each group id.
    autoUpdate: loadPreference("auto-update") !== "false",
    isLearning: false,
    questionKind: null, // "pair" or "group"; null until the user chooses.
    skippedRow: null, // The row whose "which group?" question the user was unsure about.
    selection: null, // {ids, excludedIds, offset, items}: rows from the lasso or a search.
    highlight: null, // {ids, source, caption}: rows emphasised on the map.
    projection: [0, 1], // A pair of MDS axes, or "neighbors".
    neighborMap: { coordinates: null, version: 0, isRunning: false, error: null },
    colorBy: "group", // "group", "doubt" or a column index.
    columnColors: null,
    browser: null, // {group, order}: the open group.
    search: { mode: "keyword", text: "", item: null, radius: null, matchesInsideWords: false },
    searchResults: null, // {search, view, ids, distances?, duplicateIds?, ...}: every hit.
    searchPage: null, // {results, offset, hits}: the listed ones.
    searchError: null,
  },
  createActions: createClusteringActions,
  createQuestionColumn: (page) => [createClusteringQuestionCard(page), createEffectPanel(page)],
  createMainPanel: (page) => h("div.main-panel", createMapPanel(page), createGroupBrowser(page)),
  createHeaderControls: createUpdateControls,
  tabs: [groupsTab, searchTab, columnsTab, historyTab],
  shortcuts: [
    {
      labels: ["1", "…", "5"],
      description: "Put the item in that group",
      keys: ["1", "2", "3", "4", "5"],
      run: (page, key, event) => page.answerQuestion(key, event),
      revert: revertByUndo,
    },
    { labels: ["O"], description: "Put the item in another group", keys: ["o"], run: (page, _, event) => page.answerQuestion("other", event) },
    { labels: ["M"], description: "Move the selected items to a group", keys: ["m"], run: moveSelection },
    { labels: ["C"], description: "In an open group: confirm the rest of the page", keys: ["c"], run: (page, _, event) => page.confirmMembers(event), revert: revertByUndo },
    { labels: ["←", "→"], description: "In an open group: turn the page" },
    { labels: ["/"], description: "Search", keys: ["/"], run: focusSearch },
    { labels: ["Shift", "drag"], description: "On the map: lasso many dots" },
    { labels: ["←", "↑", "↓", "→"], description: "On the map: move it" },
    { labels: ["+", "−", "0"], description: "On the map: zoom in, out, and to fit" },
    { labels: ["Enter"], description: "On the map: pick the dot nearest its centre" },
  ],
  exportOptions: {
    suffix: "groups",
    description: "Your own rows and columns, with each row's group, its name, the confidence and the position on the MDS axes.",
    uploadDescription: "Put its rows in the same groups, and get them back as CSV.",
  },
};

function moveSelection(page, _, event) {
  return page.state.selection ? page.answerQuestion("move", event) : page.moveMembers();
}

function focusSearch(page) {
  page.setState({ tab: "search" });
  page.root.querySelector(".search-panel input[type=search]").focus();
}

function createUpdateControls(page) {
  function toggleAutoUpdate({ target }) {
    savePreference("auto-update", target.checked);
    page.setState({ autoUpdate: target.checked });
  }
  const button = h("button.primary", { onclick: page.updateView }, "Update");
  page.subscribe(["autoUpdate", "status", "view"], ({ autoUpdate, status, view }) => {
    button.hidden = autoUpdate;
    button.disabled = !(view?.revision < status?.revision);
  });
  const toggle = h("input", { type: "checkbox", role: "switch", checked: page.state.autoUpdate, onchange: toggleAutoUpdate });
  return [button, h("label.switch", toggle, "Auto-update")];
}
