// Keep `state.neighborMap` current while it is the chosen projection. Python computes it in the background.

const POLL_INTERVAL_MS = 400;
// An update starts only once the user has paused this long, so that it does not compete with questions.
const UPDATE_DELAY_MS = 2000;
// Below this share of the variance, two MDS axes hide most of each distance.
export const MIN_FAITHFUL_SHARE = 0.5;
// With fewer rows, MDS is readable whatever its share.
const MIN_DEFAULT_ROW_COUNT = 200;

export const getDefaultProjection = ({ labels, varianceShares: [first, second] }) =>
  labels.length >= MIN_DEFAULT_ROW_COUNT && first + second < MIN_FAITHFUL_SHARE ? "neighbors" : [0, 1];

export function trackNeighborMap(page) {
  const { state, setState, subscribe } = page;
  let timer = null;
  let lastChangeTime = -Infinity;

  const pollMap = page.coalesce(async () => {
    clearTimeout(timer);
    if (state.projection !== "neighbors") return;
    const current = state.neighborMap;
    const mayStart = !(current.coordinates || current.isRunning) || performance.now() - lastChangeTime >= UPDATE_DELAY_MS;
    const reply = await page.sendQuery({ type: "get_neighbor_map", view: state.view.revision, knownVersion: current.version, mayStart });
    if (reply.coordinates || reply.isRunning !== current.isRunning || reply.error !== current.error) setState({ neighborMap: { ...current, ...reply } });
    if (reply.isRunning || !mayStart) timer = setTimeout(pollMap, POLL_INTERVAL_MS);
  });

  subscribe(["status"], () => (lastChangeTime = performance.now()));
  subscribe(["view", "projection", "connectionError"], ({ connectionError }) => connectionError || pollMap());
}

/** Return what the map displays, for `fitCoordinates`. The first two MDS axes stand in for a pending neighbour map. */
export function getLayout({ view, neighborMap, dataset: { rowCount } }, projection) {
  const isNeighborMap = projection === "neighbors" && Boolean(neighborMap.coordinates);
  const coordinates = isNeighborMap ? neighborMap.coordinates : view.coordinates;
  return { coordinates, rowCount, axes: projection === "neighbors" ? [0, 1] : projection, isNeighborMap };
}
