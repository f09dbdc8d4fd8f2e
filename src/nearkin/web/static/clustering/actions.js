// The clustering task's view, selection and highlight, and the messages that update them.

import { formatCount } from "../format.js";
import { getDefaultProjection, trackNeighborMap } from "../map/neighbor_map.js";
import { trackGroupLabels } from "./group_labels.js";
import { getQuestionKind, SELECTION_PAGE_SIZE } from "./questions.js";
import { createSearchActions } from "./search_actions.js";

const MAX_LISTED_MOVES = 12;

export function createClusteringActions(page) {
  const { state, setState, subscribe, sendQuery, sendCommand, coalesce, fetchItems, pickItem, clearSelection, pollStatus } = page;
  trackGroupLabels(page);
  trackNeighborMap(page);
  const searchActions = createSearchActions(page);

  const updateView = coalesce(async () => {
    const previous = state.view;
    if (!state.status || previous?.revision >= state.status.revision) return;
    setState({ isLearning: true });
    try {
      const view = await sendQuery({ type: "get_view", previousView: previous?.revision });
      view.fitRevision = view.isRefitted ? view.revision : previous.fitRevision;
      view.maxGroupSize = Math.max(...view.groups.map(({ size }) => size));
      if (previous) alignAxisSigns(view, previous);
      const effect = previous && view.isRefitted ? await compareViews(previous, view) : state.effect;
      const isProjectionValid = previous && (state.projection === "neighbors" || state.projection[1] < view.varianceShares.length);
      const projection = isProjectionValid ? state.projection : getDefaultProjection(view);
      const highlight = state.highlight?.source === "search" || !view.isRefitted ? state.highlight : null;
      setState({ view, effect, projection, highlight, hoveredItem: null });
    } finally {
      setState({ isLearning: false });
    }
  });

  async function compareViews(previous, view) {
    const movedIds = [];
    view.labels.forEach((label, id) => label !== previous.labels[id] && movedIds.push(id));
    const items = movedIds.length ? await fetchItems(movedIds.slice(0, MAX_LISTED_MOVES)) : [];
    return { movedIds, items, previous, lastPair: view.lastPair };
  }

  const loadColumnColors = coalesce(async () => {
    const columnIndex = state.colorBy;
    if (typeof columnIndex !== "number") return;
    setState({ columnColors: { ...(await sendQuery({ type: "get_column_colors", columnIndex })), columnIndex } });
  });

  const prefetchQuestions = coalesce(() => sendQuery({ type: "prefetch_questions", kind: getQuestionKind(state) }));

  subscribe(["status", "autoUpdate", "questionKind"], ({ status }) => status && page.runAfterPaint(() => {
    if (state.autoUpdate || !state.view) updateView();
    prefetchQuestions();
  }));
  subscribe(["colorBy"], loadColumnColors);

  /** Display the page of `selection` that starts at `offset`. */
  const showSelectionPage = (selection, offset) =>
    fetchItems(selection.ids.slice(offset, offset + SELECTION_PAGE_SIZE))
      .then((items) => setState({ selection: { ...selection, offset, items }, pickedItems: [] }), page.reportError);

  return {
    ...searchActions,
    updateView,
    showSelectionPage,

    async pollStatus() {
      await pollStatus();
      if (!state.connectionError && (!state.view || state.autoUpdate)) updateView(); // Retries a failed update.
    },

    /** An export is of the displayed view. With Auto-update on, that is first brought up to date. */
    async getExportView() {
      await page.waitForCommands();
      if (state.autoUpdate) await updateView();
      return state.view?.revision;
    },

    /** The first item of a pair also lists its neighbours, unless `showsNeighbors` is false. */
    pickItem(item, { showsNeighbors = true } = {}) {
      const isFirst = !state.pickedItems.length;
      pickItem(item);
      setState({ selection: null });
      if (showsNeighbors && isFirst) searchActions.showNeighbors(item);
    },

    /** Cancel the innermost state: a selection or highlight, or else the open group. */
    clearSelection() {
      const hasSelection = state.selection || state.pickedItems.length > 0;
      clearSelection();
      setState({ selection: null, highlight: null, browser: hasSelection ? state.browser : null });
    },

    selectRows(ids) {
      if (ids.length < 2) return setState({ notice: { text: "Draw round at least two dots." } });
      return showSelectionPage({ ids, excludedIds: new Set() }, 0);
    },

    /** Highlight the rows for which `codes[id] === code`, or remove the highlight if it has this `source`. */
    toggleHighlight({ codes, code, name, source }) {
      const ids = [...codes.keys()].filter((id) => codes[id] === code);
      setState({ highlight: state.highlight?.source === source ? null : { ids, source, caption: `${name}: ${formatCount(ids.length, "item")}` } });
    },

    /** Assign `ids` to `group`, which is an id of the displayed view or a new name. */
    assignGroup: (ids, group) => sendCommand({ type: "assign_group", ids, group, view: state.view?.revision }),
  };
}

/** Negate each axis that is anticorrelated with its predecessor, so that no update mirrors the map. */
function alignAxisSigns({ coordinates, labels, varianceShares }, previous) {
  for (let axis = 0; axis < Math.min(varianceShares.length, previous.varianceShares.length); axis++) {
    const [values, previousValues] = [coordinates, previous.coordinates].map((all) => all.subarray(axis * labels.length, (axis + 1) * labels.length));
    if (values.reduce((sum, value, id) => sum + value * previousValues[id], 0) < 0) values.set(values.map((value) => -value));
  }
}
