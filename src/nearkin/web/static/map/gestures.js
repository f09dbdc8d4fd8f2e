// Translate pointer and key events on the map into panning, zooming, hovering, picking and the lasso.

const CLICK_TOLERANCE_PX = 4;
const HOVER_RADIUS_PX = 12;
const KEY_PAN_PX = 24;
export const ZOOM_STEP = 1.5;

/** `isLassoActive()` tells whether a drag without Shift draws the lasso; `onLassoEnd()` follows each lasso. */
export function bindGestures(page, scene, viewport, { isLassoActive, onLassoEnd }) {
  let drag = null;
  let hoveredId = null;

  function getLocalPosition({ clientX, clientY }) {
    const { left, top } = viewport.getBoundingClientRect();
    return [clientX - left, clientY - top];
  }

  const loadHoveredItem = page.coalesce(async () => {
    const id = hoveredId;
    if (id === null || id === page.state.hoveredItem?.id) return;
    const [item] = await page.fetchItems([id]);
    if (hoveredId === id) page.setState({ hoveredItem: item });
  });

  function hoverPoint(id) {
    hoveredId = id;
    viewport.classList.toggle("over-point", id !== null);
    if (id === null) page.setState({ hoveredItem: null });
    else loadHoveredItem();
  }

  // Picks are queued, so that two quick clicks become A and B in the order made.
  let pickQueue = Promise.resolve();
  function pickPoint(id) {
    if (id === null) return;
    const { hoveredItem } = page.state;
    pickQueue = pickQueue.then(async () => page.pickItem(hoveredItem?.id === id ? hoveredItem : (await page.fetchItems([id]))[0])).catch(page.reportError);
  }

  viewport.addEventListener("pointerdown", (event) => {
    if (event.button !== 0 || !scene.positions) return;
    viewport.setPointerCapture(event.pointerId);
    drag = { start: getLocalPosition(event), last: getLocalPosition(event), hasMoved: false, isLasso: event.shiftKey || isLassoActive() };
  });

  viewport.addEventListener("pointermove", (event) => {
    const [x, y] = getLocalPosition(event);
    if (!drag) return hoverPoint(scene.findNearestPoint(x, y, HOVER_RADIUS_PX));
    drag.hasMoved ||= Math.hypot(x - drag.start[0], y - drag.start[1]) > CLICK_TOLERANCE_PX;
    if (!drag.hasMoved) return;
    hoverPoint(null);
    if (drag.isLasso) {
      (scene.lassoPath ??= [drag.start]).push([x, y]);
      scene.requestFrame({ overlayOnly: true });
    } else {
      scene.panBy(x - drag.last[0], y - drag.last[1]);
    }
    drag.last = [x, y];
  });

  viewport.addEventListener("pointerup", (event) => {
    if (drag && !drag.hasMoved) pickPoint(scene.findNearestPoint(...getLocalPosition(event), HOVER_RADIUS_PX));
    if (!scene.lassoPath) return;
    page.selectRows(scene.findPointsInPolygon(scene.lassoPath));
    onLassoEnd();
  });

  viewport.addEventListener("lostpointercapture", () => {
    drag = scene.lassoPath = null;
    scene.requestFrame({ overlayOnly: true });
  });

  for (const type of ["pointerleave", "blur"]) viewport.addEventListener(type, () => hoverPoint(null));

  viewport.addEventListener("wheel", (event) => {
    // In a notebook, the wheel scrolls past the map until the map has the focus.
    const root = viewport.getRootNode();
    if (root !== document && root.activeElement !== viewport && !event.ctrlKey) return;
    event.preventDefault();
    hoverPoint(null);
    const pixels = event.deltaY * (event.deltaMode ? 30 : 1);
    scene.zoomBy(Math.exp(-pixels * (event.ctrlKey ? 0.01 : 0.002)), ...getLocalPosition(event));
  }, { passive: false });

  viewport.addEventListener("keydown", (event) => {
    const findCentralPoint = () => scene.findNearestPoint(scene.width / 2, scene.height / 2, Infinity);
    const step = event.shiftKey ? KEY_PAN_PX / 6 : KEY_PAN_PX;
    const action = {
      ArrowLeft: () => scene.panBy(step, 0),
      ArrowRight: () => scene.panBy(-step, 0),
      ArrowUp: () => scene.panBy(0, step),
      ArrowDown: () => scene.panBy(0, -step),
      "+": () => scene.zoomBy(ZOOM_STEP),
      "=": () => scene.zoomBy(ZOOM_STEP),
      "-": () => scene.zoomBy(1 / ZOOM_STEP),
      0: () => scene.resetCamera(),
      Enter: () => pickPoint(findCentralPoint()),
    }[event.key];
    if (!action || event.ctrlKey || event.metaKey || event.altKey) return;
    event.preventDefault();
    action();
    hoverPoint(findCentralPoint());
  });
}
