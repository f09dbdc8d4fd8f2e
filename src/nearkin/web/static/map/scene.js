// The map's screen state: the camera, the transition between two layouts, hit testing and frames.

import { computeColorScale, mixColors, THEME_COLORS } from "./colors.js";
import { computeLabelAnchors } from "./labels.js";
import { getLayout } from "./neighbor_map.js";
import { drawOverlay } from "./overlay.js";
import { fitCoordinates, MAX_POINT_RADIUS, packColor, PointRasterizer } from "./rasterizer.js";

const TRANSITION_MS = 550;
const MARGIN_PX = 30;
// While some points are highlighted, the others move this far towards the background colour.
const DIMMING = 0.82;
// Up to this many highlighted points are enlarged and outlined.
const MAX_OUTLINED_POINTS = 300;
const ZOOM_RANGE = [0.5, 5000];
// Above this many points, the pixel ratio is 1 on any screen: it trades sharpness for frame rate.
const MAX_HIGH_DPI_POINTS = 30_000;

export class Scene {
  zoom = 1;
  pan = [0, 0];
  positions = null; // {xs, ys}, in pixels from the centre at zoom 1.
  lassoPath = null;
  showsLinks = true;

  constructor(state, pointCanvas, overlayCanvas) {
    Object.assign(this, { state, pointCanvas, overlayCanvas, visibleCount: state.dataset.rowCount });
  }

  setSize(width, height) {
    Object.assign(this, { width, height });
    const pixelRatio = this.state.dataset.rowCount > MAX_HIGH_DPI_POINTS ? 1 : devicePixelRatio;
    this.rasterizer = new PointRasterizer(this.pointCanvas, width, height, pixelRatio);
    this.overlayCanvas.width = Math.round(width * devicePixelRatio);
    this.overlayCanvas.height = Math.round(height * devicePixelRatio);
    Object.assign(this.overlayCanvas.style, { width: `${width}px`, height: `${height}px` });
    this.updatePositions({ animate: false });
    this.drawFrame();
  }

  /** Move the points to the state's view and projection. */
  updatePositions({ animate = true } = {}) {
    const { view, projection } = this.state;
    if (!view || !this.rasterizer) return;
    const layout = getLayout(this.state, projection);
    const isUnchanged = animate && layout.coordinates === this.layout?.coordinates && `${layout.axes}` === `${this.layout.axes}`;
    if (isUnchanged) {
      this.labelAnchors = computeLabelAnchors(view, this.transition?.target ?? this.positions);
      return this.requestFrame();
    }
    this.layout = layout;
    this.pointCanvas.parentElement.dataset.projection = layout.isNeighborMap ? "neighbors" : layout.axes;
    const target = fitCoordinates(layout, Math.max(1, this.width - 2 * MARGIN_PX), Math.max(1, this.height - 2 * MARGIN_PX));
    this.unitsPerPixel = target.unitsPerPixel;
    this.labelAnchors = computeLabelAnchors(view, target);
    const isAnimated = animate && this.positions && !matchMedia("(prefers-reduced-motion: reduce)").matches;
    this.transition = isAnimated ? { source: this.positions, target, startTime: performance.now() } : null;
    this.pointCanvas.parentElement.setAttribute("aria-busy", true);
    this.positions = isAnimated ? { xs: this.positions.xs.slice(), ys: this.positions.ys.slice() } : target;
    this.requestFrame();
  }

  updateColors() {
    this.colorScale = computeColorScale(this.state);
    const { palette, codes } = this.colorScale;
    const { background } = THEME_COLORS[this.state.theme];
    // Low opacity would not dim a dense cloud, because overlapping points add up to their full colour.
    [this.colors, this.dimmedColors] = [0, DIMMING].map((fraction) => {
      const packedPalette = palette.map((color) => packColor(mixColors(color, background, fraction)));
      return codes.map((code) => packedPalette[code]);
    });
    this.requestFrame();
  }

  get camera() {
    return { scale: this.zoom, x: this.width / 2 + this.pan[0], y: this.height / 2 + this.pan[1] };
  }

  getScreenPosition(id) {
    const { scale, x, y } = this.camera;
    return [this.positions.xs[id] * scale + x, this.positions.ys[id] * scale + y];
  }

  panBy(dx, dy) {
    this.pan = [this.pan[0] + dx, this.pan[1] + dy];
    this.requestFrame();
  }

  /** Zoom about the fixed point (screenX, screenY). */
  zoomBy(factor, screenX = this.width / 2, screenY = this.height / 2) {
    const zoom = Math.min(Math.max(this.zoom * factor, ZOOM_RANGE[0]), ZOOM_RANGE[1]);
    const { x, y } = this.camera;
    this.panBy((screenX - x) * (1 - zoom / this.zoom), (screenY - y) * (1 - zoom / this.zoom));
    this.zoom = zoom;
  }

  resetCamera() {
    Object.assign(this, { zoom: 1, pan: [0, 0] });
    this.requestFrame();
  }

  /** Return the id of the point nearest (screenX, screenY), or null if none is within `maxPixels`. */
  findNearestPoint(screenX, screenY, maxPixels) {
    if (!this.positions) return null;
    const { xs, ys } = this.positions;
    const { scale, x, y } = this.camera;
    const [targetX, targetY] = [(screenX - x) / scale, (screenY - y) / scale];
    let [nearestId, minSquared] = [null, (maxPixels / scale) ** 2];
    for (let id = 0; id < xs.length; id++) {
      const squared = (xs[id] - targetX) ** 2 + (ys[id] - targetY) ** 2;
      if (squared < minSquared) [nearestId, minSquared] = [id, squared];
    }
    return nearestId;
  }

  /** Return the ids of the points inside a polygon of screen positions, by the even-odd rule. */
  findPointsInPolygon(polygon) {
    const { xs, ys } = this.positions;
    const { scale, x, y } = this.camera;
    const isInside = new Uint8Array(xs.length);
    const vertices = polygon.map(([screenX, screenY]) => [(screenX - x) / scale, (screenY - y) / scale]);
    vertices.forEach(([x1, y1], index) => {
      const [x0, y0] = vertices.at(index - 1);
      for (let id = 0; id < xs.length; id++) {
        if (y0 > ys[id] !== y1 > ys[id] && xs[id] < x0 + ((ys[id] - y0) * (x1 - x0)) / (y1 - y0)) isInside[id] ^= 1;
      }
    });
    return [...isInside.keys()].filter((id) => isInside[id]);
  }

  /** Draw in the next animation frame. With `overlayOnly`, the points are not rasterised again. */
  requestFrame({ overlayOnly = false } = {}) {
    this.arePointsDirty ||= !overlayOnly;
    this.frameRequest ??= requestAnimationFrame(() => this.drawFrame());
  }

  drawFrame() {
    cancelAnimationFrame(this.frameRequest);
    this.frameRequest = null;
    if (!this.positions || !this.colors) return;
    if (this.transition) this.advanceTransition();
    if (this.arePointsDirty) this.drawPoints(this.rasterizer);
    this.arePointsDirty = false;
    drawOverlay(this, this.overlayCanvas, devicePixelRatio, this.state.questionItems);
    this.pointCanvas.parentElement.classList.add("drawn");
    this.pointCanvas.parentElement.setAttribute("aria-busy", Boolean(this.transition));
    if (this.transition) this.requestFrame();
  }

  advanceTransition() {
    const { source, target, startTime } = this.transition;
    const progress = Math.min(1, (performance.now() - startTime) / TRANSITION_MS);
    const remaining = 1 - progress * progress * (3 - 2 * progress); // Smoothstep easing.
    for (const axis of ["xs", "ys"]) {
      const [current, from, to] = [this.positions[axis], source[axis], target[axis]];
      for (let id = 0; id < current.length; id++) current[id] = to[id] + (from[id] - to[id]) * remaining;
    }
    if (progress === 1) this.transition = null;
  }

  drawPoints(rasterizer) {
    const { positions, camera, colors, state } = this;
    // The radius shrinks with the number of visible points, which also bounds the work per frame.
    const pointCount = Math.max(this.visibleCount, state.dataset.rowCount / this.zoom ** 2, 1);
    const radius = Math.min(Math.max(24 / pointCount ** 0.29, 0.85), 4.4 * Math.max(1, this.zoom) ** 0.25, MAX_POINT_RADIUS);
    const opacity = pointCount > MAX_HIGH_DPI_POINTS ? 0.6 : 0.8;
    const ids = state.selection?.ids.filter((id) => !state.selection.excludedIds.has(id)) ?? state.highlight?.ids;
    const { background, foreground } = THEME_COLORS[state.theme];
    this.pointRadius = radius;
    rasterizer.fillBackground(background);
    this.visibleCount = rasterizer.drawPoints(positions, camera, { colors: ids ? this.dimmedColors : colors, radius, opacity });
    if (ids?.length <= MAX_OUTLINED_POINTS) {
      const outerRadius = Math.min(Math.max(radius + 1.5, ids.length < 30 ? 5.5 : 3.75), MAX_POINT_RADIUS);
      rasterizer.drawPoints(positions, camera, { colors: new Int32Array(colors.length).fill(packColor(foreground)), ids, radius: outerRadius, opacity: 0.9 });
      rasterizer.drawPoints(positions, camera, { colors, ids, radius: outerRadius - 1, opacity: 1 });
    } else if (ids) {
      rasterizer.drawPoints(positions, camera, { colors, ids, radius: ids.length < 2000 ? Math.max(radius + 0.5, 2.5) : radius, opacity: 0.95 });
    }
    rasterizer.presentFrame();
  }
}
