// The map with its toolbar, legend, tooltip and projection picker.

import { createIconButton, createSwatch } from "../controls.js";
import { downloadBlob, h, setChildren } from "../dom.js";
import { formatPercent } from "../format.js";
import { createDetails } from "../items.js";
import { getCategoryColor } from "./colors.js";
import { bindGestures, ZOOM_STEP } from "./gestures.js";
import { renderMapImage } from "./image_export.js";
import { createLegend } from "./legend.js";
import { createProjectionPicker } from "./projections.js";
import { Scene } from "./scene.js";

export function createMapPanel(page) {
  const [pointCanvas, overlayCanvas] = [h("canvas.points"), h("canvas.overlay")];
  const viewport = h("div.viewport",
    {
      tabindex: 0,
      role: "application",
      "aria-busy": true,
      "aria-label": "Map of the items. Arrow keys move it, plus and minus zoom, and Enter picks the dot at its centre.",
    },
    pointCanvas, overlayCanvas);
  const scene = new Scene(page.state, pointCanvas, overlayCanvas);
  new ResizeObserver(([{ contentRect }]) => scene.setSize(Math.floor(contentRect.width), Math.floor(contentRect.height))).observe(viewport);
  page.subscribe(["view", "projection", "neighborMap"], () => scene.updatePositions());
  page.subscribe(["view", "groupLabels", "colorBy", "columnColors", "theme"], ({ view }) => view && scene.updateColors());
  page.subscribe(["highlight", "selection"], () => scene.requestFrame());
  page.subscribe(["questionItems", "history", "hoveredItem", "searchResults"], () => scene.requestFrame({ overlayOnly: true }));

  const panel = h("section.map", { "aria-label": "Map" },
    createToolbar(page, scene, viewport),
    createLegend(page, scene),
    h("div.viewport-frame", viewport, createHighlightCaption(page), createTooltip(page, scene)),
    createProjectionPicker(page, scene));
  page.subscribe(["status", "view", "autoUpdate"], ({ status, view, autoUpdate }) =>
    panel.setAttribute("aria-busy", !view || (autoUpdate && view.revision < status.revision)));
  page.subscribe(["browser"], ({ browser }) => (panel.inert = Boolean(browser)));
  return panel;
}

function createToolbar(page, scene, viewport) {
  const isLassoActive = () => viewport.classList.contains("lasso-active");
  function setLassoActive(isActive) {
    lassoButton.setAttribute("aria-pressed", isActive);
    viewport.classList.toggle("lasso-active", isActive);
  }
  function toggleLinks() {
    scene.showsLinks = !scene.showsLinks;
    linksButton.setAttribute("aria-pressed", scene.showsLinks);
    scene.requestFrame({ overlayOnly: true });
  }
  const saveImage = async () => downloadBlob(await renderMapImage(scene), `${page.state.dataset.fileStem}-map.png`);
  const lassoButton = createIconButton("lasso", "Lasso (or hold Shift and drag)", () => setLassoActive(!isLassoActive()), { "aria-pressed": false });
  const linksButton = createIconButton("link", "Show answered pairs: solid for same, dashed for different", toggleLinks, { "aria-pressed": true });
  bindGestures(page, scene, viewport, { isLassoActive, onLassoEnd: () => setLassoActive(false) });

  return h("div.toolbar",
    createColorSelect(page),
    createActivityIndicator(page),
    lassoButton,
    linksButton,
    createIconButton("plus", "Zoom in", () => scene.zoomBy(ZOOM_STEP)),
    createIconButton("minus", "Zoom out", () => scene.zoomBy(1 / ZOOM_STEP)),
    createIconButton("fit", "Fit the map to the window", () => scene.resetCamera()),
    createIconButton("camera", "Save the map as a picture", saveImage));
}

function createColorSelect(page) {
  let isOpenedByPointer = false;
  function handleChange({ target: { value } }) {
    page.setState({ colorBy: /^\d+$/.test(value) ? Number(value) : value, highlight: null });
    // Letters typed in a focused list choose an option, so after a click the focus returns to the shortcuts.
    if (isOpenedByPointer) page.root.focus({ preventScroll: true });
  }
  const { columns } = page.state.dataset;
  return h("label.color-by", h("span", "Colour by"),
    h("select", { onchange: handleChange, onpointerdown: () => (isOpenedByPointer = true), onkeydown: () => (isOpenedByPointer = false) },
      h("option", { value: "group" }, "Group"),
      h("option", { value: "doubt" }, "Doubt"),
      columns.length > 0 && h("optgroup", { label: "Column" }, columns.map(({ name }, index) => h("option", { value: index }, name)))));
}

function createActivityIndicator(page) {
  const indicator = h("span.activity");
  page.subscribe(["isLearning"], ({ isLearning }) => setChildren(indicator, isLearning && h("span", h("i.spinner"), "Learning…")));
  return indicator;
}

function createHighlightCaption(page) {
  const caption = h("div.highlight-caption");
  const clearHighlight = () => page.setState({ highlight: null });
  page.subscribe(["highlight"], ({ highlight }) =>
    setChildren(caption, highlight?.caption && [h("span", highlight.caption), createIconButton("close", "Show all", clearHighlight)]));
  return caption;
}

function createTooltip(page, scene) {
  const tooltip = h("div.tooltip", { role: "status" });
  page.subscribe(["hoveredItem"], ({ hoveredItem: item, view, dataset, groupLabels }) => {
    if (!item || !scene.positions) return setChildren(tooltip);
    const group = view.labels[item.id];
    setChildren(tooltip,
      h("div.title", createSwatch(getCategoryColor(group)), h("b", groupLabels.get(group)), h("span", `${formatPercent(view.confidence[item.id])} sure · ${item.label}`)),
      createDetails(dataset, item));
    const [x, y] = scene.getScreenPosition(item.id);
    const getOffset = (position, size, limit) => Math.max(4, Math.min(position + 16 + size < limit ? position + 16 : position - 16 - size, limit - size - 4));
    tooltip.style.translate = `${getOffset(x, tooltip.offsetWidth, scene.width)}px ${getOffset(y, tooltip.offsetHeight, scene.height)}px`;
  });
  return tooltip;
}
