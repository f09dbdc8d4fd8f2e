// The Search tab: keywords, nearest neighbours and duplicates. Any hit can be answered.

import { createHoverGuard, createIconButton, createPager, createSegments, createSwatch, createVerdictButtons } from "../controls.js";
import { h, setChildren } from "../dom.js";
import { formatCount, formatDistance, formatInteger, formatPercent } from "../format.js";
import { createIcon } from "../icons.js";
import { createItemButton } from "../items.js";
import { getCategoryColor } from "../map/colors.js";
import { getPairKey } from "../protocol.js";
import { getGroupLabel } from "./group_labels.js";
import { HIT_PAGE_SIZE, isSearchDefined } from "./search_actions.js";

const MODE_LABELS = { keyword: "Keyword", nearest: "Nearest", duplicates: "Duplicates" };
const SLIDER_STEPS = 200;

export const searchTab = { name: "search", label: "Search", create: createSearchPanel };

function createSearchPanel(page) {
  const { state } = page;
  const { acceptsTextQueries } = state.dataset;
  const modeButtons = h("div.segmented", { role: "group", "aria-label": "Kind of search" });
  const input = h("input", { type: "search", "aria-label": "Search", maxlength: 2000, oninput: handleTextInput });
  const queryItem = h("div.query-item");
  const summary = h("div.search-summary", { role: "status" });
  const [hitList, footer] = [h("ul.hits.scroller"), h("div.panel-footer")];
  const hoverGuard = createHoverGuard(hitList);
  let excludedIds = new Set(); // Hits that the user has deselected.
  let displayedPage = null;

  function handleTextInput() {
    const mode = state.search.mode === "nearest" && acceptsTextQueries ? "nearest" : "keyword";
    page.setSearch({ mode, text: input.value, item: null, radius: null });
  }

  function toggleHit(id) {
    excludedIds = excludedIds.symmetricDifference(new Set([id]));
    renderSummary();
  }

  /** Return the item that a hit is compared with when it is answered. */
  const getAnchor = ({ search }) => search.item ?? state.pickedItems[0] ?? state.searchPage.hits[0]?.item;

  function renderSummary() {
    const { searchResults: results, search, view } = state;
    const { mode, item } = results.search;
    const anchor = mode !== "duplicates" && results.ids.length > 0 && getAnchor(results);
    const selectedIds = anchor ? [...(item ? [item.id] : []), ...results.ids].filter((id) => !excludedIds.has(id)) : [];
    const isOutdated = mode !== "keyword" && results.view.fitRevision !== view.fitRevision;
    const createLink = (key, label, onclick) => h("button.text-button.link", { onclick, "data-key": key }, label);
    const toggleInnerMatches = () => page.setSearch({ matchesInsideWords: !search.matchesInsideWords });
    setChildren(summary,
      describeResults(results).map((line) => h("p.line", { title: typeof line === "string" ? line : null }, line)),
      anchor && h("p.line", `= and ≠ say whether a hit belongs with ${anchor.label}.`),
      h("div.row",
        selectedIds.length > 1 && createLink("select", `Select these ${formatInteger(selectedIds.length)}`, () => page.selectRows(selectedIds)),
        results.innerMatchCount > 0 &&
          createLink("inner", search.matchesInsideWords ? "Only starts of words" : `${formatInteger(results.innerMatchCount)} more inside words`, toggleInnerMatches),
        isOutdated && createLink("refresh", "Search again", page.refreshSearch)));
  }

  page.subscribe(["search"], ({ search: { mode, text } }) => {
    const selectMode = (name) => page.setSearch({ mode: name, item: null, radius: null, text: name === "nearest" && !acceptsTextQueries ? "" : text });
    setChildren(modeButtons, createSegments(MODE_LABELS, mode, selectMode));
    if (input.value !== text) input.value = text;
    input.placeholder = mode === "nearest" && acceptsTextQueries ? "Type any text to find its neighbours" : "Find by keyword, or by #id";
  });

  // Neighbours follow each new distance, but not while the user is working down their list.
  const areNeighborsOutdated = ({ searchResults, view } = state) => searchResults?.search.mode === "nearest" && searchResults.view.fitRevision !== view.fitRevision;
  page.subscribe(["view"], () => areNeighborsOutdated() && hoverGuard.runWhenInactive(() => {
    if (areNeighborsOutdated() && !hitList.querySelector(":focus-visible")) page.refreshSearch();
  }));

  page.subscribe(["searchPage", "searchError", "search", "tab", "view", "history", "pickedItems"], ({ searchPage, searchError, search, tab }) => {
    const results = searchPage?.results.search.mode === search.mode ? searchPage.results : null;
    const isLoading = !searchError && isSearchDefined(search) && (results?.search !== search || (areNeighborsOutdated() && !hoverGuard.isActive));
    hitList.setAttribute("aria-busy", tab === "search" && isLoading);
    if (!results) {
      setChildren(summary, searchError ? h("p.warning", `No result: ${searchError}`) : h("p", getPrompt(search, acceptsTextQueries)));
      return [queryItem, hitList, footer].forEach((element) => setChildren(element));
    }
    if (results.search !== displayedPage?.results.search) excludedIds = new Set();
    const { item } = results.search;
    const anchor = getAnchor(results);
    setChildren(queryItem, item && [h("span.caption", `Neighbours of ${item.label}`), createItemButton(page, item, { showsNeighbors: false })]);
    renderSummary();
    setChildren(hitList, searchPage.hits.map((hit) => createHitRow(page, hit, hit.duplicate ?? anchor, !excludedIds.has(hit.item.id), toggleHit)));
    setChildren(footer, createPager({ offset: searchPage.offset, pageSize: HIT_PAGE_SIZE, total: results.ids.length, onChange: page.showSearchPage }));
    if (searchPage !== displayedPage) hitList.scrollTop = 0;
    displayedPage = searchPage;
  });

  return [modeButtons, h("label.search-box", createIcon("search"), input), queryItem, createRadiusControl(page), summary, hitList, footer];
}

/** The slider is quadratic: in the radius for neighbours, and in the number of pairs for duplicates. */
function createRadiusControl(page) {
  const slider = h("input", { type: "range", min: 0, max: SLIDER_STEPS, "aria-label": "Radius", oninput: handleInput });
  const output = h("output");
  const control = h("div.radius", h("span", "Radius"), slider, output);

  function handleInput() {
    const { maxRadius, allDistances } = page.state.searchResults;
    const fraction = (slider.value / SLIDER_STEPS) ** 2;
    page.setSearch({ radius: allDistances ? (allDistances[Math.ceil(fraction * allDistances.length) - 1] ?? 0) : maxRadius * fraction });
  }

  page.subscribe(["searchResults", "search"], ({ searchResults: results, search }) => {
    control.hidden = search.mode === "keyword" || results?.search.mode !== search.mode;
    if (control.hidden) return;
    const { radius, maxRadius, allDistances } = results;
    const fraction = allDistances ? (allDistances.findLastIndex((distance) => distance <= radius) + 1) / allDistances.length : radius / (maxRadius || 1);
    if (search.radius === null) slider.value = SLIDER_STEPS * Math.sqrt(fraction);
    output.value = formatDistance(radius);
    slider.setAttribute("aria-valuetext", output.value);
  });
  return control;
}

function getPrompt(search, acceptsTextQueries) {
  if (isSearchDefined(search)) return "Searching…";
  if (search.mode === "keyword") return "Finds the items in which each word that you type starts a word, in any column. Case and accents do not matter.";
  return `Click a dot${acceptsTextQueries ? ", or type any text," : ""} to list its true nearest neighbours under the distance taught so far.`;
}

/** Return the lines of the summary. Their number depends on the mode alone, so that the list below stays put. */
function describeResults({ search, ids, radius, computedCount, skippedCount, answeredCount, comparedColumn }) {
  const count = h("b", formatCount(ids.length, search.mode === "duplicates" ? "pair" : "item"));
  if (search.mode === "keyword") return [[count, " found."]];
  if (search.mode === "duplicates") {
    return [[count, ` within ${formatDistance(radius)}, closest first.`], answeredCount ? `${formatCount(answeredCount, "answered pair")} left out.` : "Each item is paired with its nearest."];
  }
  const total = computedCount + skippedCount;
  const scope = comparedColumn ? ` by ${comparedColumn} alone` : "";
  return [
    search.radius === null ? [h("b", `The ${ids.length} nearest`), `${scope}, exactly.`] : [count, ` within ${formatDistance(radius)}${scope}.`],
    `${formatInteger(skippedCount)} of ${formatInteger(total)} distances skipped (${formatPercent(Math.floor((100 * skippedCount) / (total || 1)) / 100)}).`,
  ];
}

function createHitRow(page, { item, duplicate, distance }, anchor, isSelected, onToggle) {
  const { view, history } = page.state;
  const key = `hit-${item.id}`;
  const group = view.labels[item.id];
  const createButton = (listed) => createItemButton(page, listed, { showsNeighbors: false, key });
  return h("li",
    h("div.hit-items", createButton(item), duplicate && createButton(duplicate)),
    h("div.row",
      !duplicate && h("input", { type: "checkbox", checked: isSelected, "aria-label": `Select ${item.label}`, "data-key": `${key}-select`, onclick: () => onToggle(item.id) }),
      h("span.id", { title: getGroupLabel(page.state, group) }, createSwatch(getCategoryColor(group)), item.label, duplicate && ` and ${duplicate.label}`),
      h("span.numeric", distance !== undefined && formatDistance(distance)),
      createIconButton("target", `Neighbours of ${item.label}`, () => page.showNeighbors(item), { "data-key": `${key}-neighbors` }),
      anchor.id !== item.id && createVerdictButtons({
        verdicts: ["same", "different"],
        current: history?.verdictsByPair.get(getPairKey(anchor.id, item.id)),
        key,
        subject: `${anchor.label} and ${item.label}`,
        onSelect: (verdict) => page.sendCommand({ type: "answer", a: anchor.id, b: item.id, verdict }),
      })));
}
