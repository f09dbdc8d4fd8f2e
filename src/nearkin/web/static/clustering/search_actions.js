// Run the search in `state.search`, and load one page of its hits at a time.

import { getPairKey } from "../protocol.js";

export const HIT_PAGE_SIZE = 25;

export const isSearchDefined = ({ mode, text, item }) => Boolean(item || text.trim() || mode === "duplicates");

export function createSearchActions(page) {
  const { state, setState, subscribe, sendQuery, coalesce } = page;
  let nearestPairs = null; // The reply to search_duplicates. The radius only filters it.
  let maxRadius = null;

  const fetchResults = {
    keyword: ({ text, matchesInsideWords }) => sendQuery({ type: "search_keywords", text, matchesInsideWords }),

    async nearest({ item, text, radius }, view) {
      const results = await sendQuery({ type: "search_neighbors", view: view.revision, radius, item: item?.id, text });
      maxRadius = results.maxRadius ?? maxRadius; // Fixed for one query, so that the slider keeps its scale.
      return { ...results, maxRadius };
    },

    async duplicates({ radius }, view) {
      nearestPairs ??= { ...(await sendQuery({ type: "search_duplicates", view: view.revision })), view };
      return selectDuplicates(nearestPairs, radius, state.history?.verdictsByPair);
    },
  };

  async function loadPage(results, offset) {
    const { search, ids, distances, duplicateIds } = results;
    const slicePage = (values) => values?.slice(offset, offset + HIT_PAGE_SIZE) ?? [];
    const keywords = search.mode === "keyword" ? { keywords: search.text, matchesInsideWords: search.matchesInsideWords } : {};
    const pageIds = slicePage(ids);
    const items = await page.fetchItems([...pageIds, ...slicePage(duplicateIds)], keywords);
    const hits = Array.from(pageIds, (_, index) => ({ item: items[index], duplicate: items[pageIds.length + index], distance: distances?.[offset + index] }));
    return { results, offset, hits };
  }

  const runSearch = coalesce(async () => {
    const { search, view } = state;
    if (state.tab !== "search" || search.mode !== "duplicates") nearestPairs = null;
    const otherHighlight = () => (state.highlight?.source === "search" ? null : state.highlight);
    if (state.tab !== "search" || !view || !isSearchDefined(search)) {
      return setState({ searchResults: null, searchPage: null, searchError: null, highlight: otherHighlight() });
    }
    try {
      const results = { search, view, ...(await fetchResults[search.mode](search, view)) };
      // Moving the radius of duplicates shows the pairs at that radius, which are the last ones.
      const offset = search.mode === "duplicates" && search.radius !== null ? Math.max(0, results.ids.length - HIT_PAGE_SIZE) : 0;
      const searchPage = await loadPage(results, offset);
      const isHighlighted = search.mode !== "nearest" || search.radius !== null;
      const highlight = isHighlighted ? { ids: [...results.ids, ...(results.duplicateIds ?? [])], source: "search" } : otherHighlight();
      setState({ searchResults: results, searchPage, searchError: null, hoveredItem: null, highlight });
    } catch (error) {
      setState({ searchResults: null, searchPage: null, searchError: error.message, highlight: otherHighlight() });
    }
  });

  subscribe(["search", "tab"], runSearch);
  subscribe(["connectionError"], ({ connectionError, searchError }) => !connectionError && searchError && runSearch());
  subscribe(["view"], ({ searchResults }) => searchResults || runSearch());

  const setSearch = (changes) => setState({ search: { ...state.search, ...changes }, tab: "search" });

  return {
    setSearch,
    showNeighbors: (item) => setSearch({ mode: "nearest", item, text: "", radius: null }),

    /** Repeat the search under the displayed view. */
    refreshSearch() {
      nearestPairs = null;
      return runSearch();
    },

    async showSearchPage(offset) {
      const searchPage = await loadPage(state.searchResults, offset).catch(page.reportError);
      if (searchPage?.results === state.searchResults) setState({ searchPage });
    },
  };
}

/** Return the unanswered pairs within `radius`. Without one: the exact duplicates, or else the first page. */
function selectDuplicates({ ids, duplicateIds, distances, view }, radius, verdictsByPair) {
  const isAnswered = (index) => verdictsByPair?.size > 0 && verdictsByPair.has(getPairKey(ids[index], duplicateIds[index]));
  const unanswered = [...ids.keys()].filter((index) => !isAnswered(index));
  const [first, lastOfPage] = [unanswered[0], unanswered.slice(0, HIT_PAGE_SIZE).at(-1)].map((index) => distances[index] ?? 0);
  radius ??= first === 0 ? 0 : lastOfPage;
  const indices = unanswered.filter((index) => distances[index] <= radius);
  const [selectedIds, selectedDuplicates, selectedDistances] = [ids, duplicateIds, distances].map((values) => indices.map((index) => values[index]));
  const answeredCount = distances.findLastIndex((distance) => distance <= radius) + 1 - indices.length;
  return { ids: selectedIds, duplicateIds: selectedDuplicates, distances: selectedDistances, allDistances: distances, radius, answeredCount, view };
}
