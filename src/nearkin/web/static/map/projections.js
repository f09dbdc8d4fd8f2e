// Thumbnails of the projections: the neighbour map, and each pair of MDS axes with its share of the variance.

import { h, setChildren } from "../dom.js";
import { formatPercent } from "../format.js";
import { THEME_COLORS } from "./colors.js";
import { getLayout, MIN_FAITHFUL_SHARE } from "./neighbor_map.js";
import { fitCoordinates, PointRasterizer } from "./rasterizer.js";

const [WIDTH_PX, HEIGHT_PX] = [58, 38];
const NEIGHBOR_MAP_WIDTH_PX = 70;
const MAX_THUMBNAIL_POINTS = 1500;

/** Return every pair of the first four axes, then the later axes two at a time. */
function listAxisPairs(axisCount) {
  const pairs = [[0, 1], [0, 2], [1, 2], [0, 3], [1, 3], [2, 3]].filter(([, y]) => y < axisCount);
  for (let x = 4; x < axisCount; x += 2) pairs.push(x + 1 < axisCount ? [x, x + 1] : [x - 1, x]);
  return pairs;
}

const getVarianceShare = ({ varianceShares }, [x, y]) => varianceShares[x] + varianceShares[y];

export function createProjectionPicker(page, scene) {
  const thumbnails = h("div.thumbnails", { role: "group", "aria-label": "Projections" });
  const note = h("p.projection-note");

  page.subscribe(["view", "projection", "neighborMap", "colorBy", "columnColors", "theme"], (state) => {
    const { dataset, view, theme } = state;
    if (!view) return;
    const stride = Math.ceil(dataset.rowCount / MAX_THUMBNAIL_POINTS);
    const colors = scene.colors.filter((_, id) => id % stride === 0);

    function createThumbnail(projection, width, label, ...caption) {
      const canvas = h("canvas");
      const rasterizer = new PointRasterizer(canvas, width, HEIGHT_PX, 2);
      const layout = getLayout(state, projection);
      rasterizer.fillBackground(THEME_COLORS[theme].background);
      if (projection !== "neighbors" || layout.isNeighborMap) {
        const camera = { scale: 1, x: width / 2, y: HEIGHT_PX / 2 };
        rasterizer.drawPoints(fitCoordinates(layout, width - 6, HEIGHT_PX - 6, stride), camera, { colors, radius: colors.length > 500 ? 0.55 : 0.9, opacity: 0.8 });
      }
      rasterizer.presentFrame();
      const onclick = () => (scene.resetCamera(), page.setState({ projection }));
      return h("button", { onclick, title: label, "aria-label": label, "aria-pressed": `${projection}` === `${state.projection}`, "data-key": `${projection}` },
        canvas, h("span", caption));
    }

    const { coordinates, isRunning } = state.neighborMap;
    setChildren(thumbnails,
      dataset.hasNeighborMap && createThumbnail("neighbors", NEIGHBOR_MAP_WIDTH_PX, "Neighbour map", h("b", "Neighbours"),
        !coordinates && h(isRunning ? "i.spinner" : "i.placeholder")),
      listAxisPairs(view.varianceShares.length).map((axes) => {
        const share = formatPercent(getVarianceShare(view, axes));
        return createThumbnail(axes, WIDTH_PX, `Axes ${axes[0] + 1} and ${axes[1] + 1}: ${share} of the variance`, h("b", `${axes[0] + 1}·${axes[1] + 1}`), share);
      }));
    setChildren(note, describeProjection(state));
  });
  return h("div.projections", note, thumbnails);
}

function describeProjection({ view, projection, neighborMap }) {
  if (projection !== "neighbors") {
    const share = getVarianceShare(view, projection);
    return ["These axes show ", h("b", formatPercent(share)), " of how items differ.", share < MIN_FAITHFUL_SHARE && " Click a dot to see what is truly near it."];
  }
  if (neighborMap.error) return h("span.warning", neighborMap.error);
  if (!neighborMap.coordinates) return "Computing the neighbour map. Axes 1 and 2 are shown meanwhile.";
  return [h("b", "Near dots are neighbours;"), " the gaps between clouds are not to scale.", neighborMap.isRunning && " Updating…"];
}
