// Render the map with its whole legend as a PNG.

import { h } from "../dom.js";
import { THEME_COLORS } from "./colors.js";
import { drawOverlay } from "./overlay.js";
import { PointRasterizer } from "./rasterizer.js";
import { fillCircle, FONT_FAMILY } from "./shapes.js";

const PIXEL_RATIO = 2;
const MARGIN_PX = 14;
const LINE_HEIGHT_PX = 20;
const GRADIENT_WIDTH_PX = 160;

/** Return the legend as a flow of {width, draw(x, y)}: its title, its gradient with end labels, and its entries. */
function listLegendBoxes(context, { title, gradient, endLabels, entries }, foreground, maxWidth) {
  function createText(text, { weight = 400, indent = 0, gap = 6 } = {}) {
    const font = `${weight} 11px ${FONT_FAMILY}`;
    const width = Math.min(Object.assign(context, { font }).measureText(text).width, maxWidth - indent);
    return { width: indent + width + gap, draw: (x, y) => Object.assign(context, { font, fillStyle: foreground }).fillText(text, x + indent, y, width) };
  }
  function drawGradient(x, y) {
    context.fillStyle = context.createLinearGradient(x, 0, x + GRADIENT_WIDTH_PX, 0);
    gradient.forEach((color, index) => context.fillStyle.addColorStop(index / (gradient.length - 1), color));
    context.fillRect(x, y - 4, GRADIENT_WIDTH_PX, 8);
  }
  function createEntry({ color, name }) {
    const { width, draw } = createText(name, { indent: 14, gap: 14 });
    return { width, draw: (x, y) => (fillCircle(context, [x + 4.5, y], 4.5, color), draw(x, y)) };
  }
  const scale = gradient ? [createText(endLabels[0]), { width: GRADIENT_WIDTH_PX + 6, draw: drawGradient }, createText(endLabels[1], { gap: 14 })] : [];
  return [createText(title, { weight: 600, gap: 14 }), ...scale, ...entries.map(createEntry)];
}

export function renderMapImage(scene) {
  const { width, height } = scene;
  const { background, foreground } = THEME_COLORS[scene.state.theme];
  const canvas = h("canvas");
  const context = canvas.getContext("2d");

  let [x, y] = [MARGIN_PX, height + LINE_HEIGHT_PX / 2];
  const boxes = listLegendBoxes(context, scene.colorScale.legend, foreground, width - 2 * MARGIN_PX).map((box) => {
    if (x > MARGIN_PX && x + box.width > width) [x, y] = [MARGIN_PX, y + LINE_HEIGHT_PX];
    x += box.width;
    return { ...box, x: x - box.width, y };
  });

  Object.assign(canvas, { width: width * PIXEL_RATIO, height: (y + LINE_HEIGHT_PX) * PIXEL_RATIO });
  context.scale(PIXEL_RATIO, PIXEL_RATIO);
  Object.assign(context, { fillStyle: background, textBaseline: "middle" }).fillRect(0, 0, width, y + LINE_HEIGHT_PX);
  const [pointLayer, overlayLayer] = [h("canvas"), h("canvas", { width: width * PIXEL_RATIO, height: height * PIXEL_RATIO })];
  scene.drawPoints(new PointRasterizer(pointLayer, width, height, PIXEL_RATIO));
  drawOverlay(scene, overlayLayer, PIXEL_RATIO, []);
  for (const layer of [pointLayer, overlayLayer]) context.drawImage(layer, 0, 0, width, height);
  for (const box of boxes) box.draw(box.x, box.y);
  return new Promise((resolve) => canvas.toBlob(resolve));
}
