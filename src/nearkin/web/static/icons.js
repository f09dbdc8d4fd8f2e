// The page's icons, as SVG paths on a 24 × 24 grid.

import { svg } from "./dom.js";

const ICON_PATHS = {
  same: "M5 9h14M5 15h14",
  different: "M5 9h14M5 15h14M16 4 8 20",
  unsure: "M8.5 9a3.5 3.5 0 1 1 5.2 3c-1.1.7-1.7 1.3-1.7 2.6M12 18.5v.1",
  undo: "M9 5 4 10l5 5M4 10h10.5a5 5 0 0 1 0 10H11",
  redo: "M15 5l5 5-5 5M20 10H9.5a5 5 0 0 0 0 10H13",
  previous: "M14.5 6l-6 6 6 6",
  next: "M9.5 6l6 6-6 6",
  first: "M17 6l-6 6 6 6M7 6v12",
  last: "M7 6l6 6-6 6M17 6v12",
  merge: "M4 6h3c4 0 3 6 8 6h5M4 18h3c4 0 3-6 8-6M17 9l3 3-3 3",
  split: "M4 12h4c4 0 3-6 8-6h4M8 12c4 0 3 6 8 6h4",
  close: "M6 6l12 12M18 6 6 18",
  lasso: "M7 15.2c-2.4-1.1-4-3-4-5.2C3 6.7 7 4 12 4s9 2.7 9 6-4 6-9 6h-1M9 14a2 2 0 1 0 0 4 2 2 0 0 0 0-4M8.5 18c0 1.5-.8 2.5-2.5 3",
  plus: "M12 5v14M5 12h14",
  minus: "M5 12h14",
  fit: "M4 9V4h5M15 4h5v5M20 15v5h-5M9 20H4v-5",
  camera: "M4 8h3l2-3h6l2 3h3v11H4zM12 10a3 3 0 1 0 0 6 3 3 0 0 0 0-6",
  link: "M8 16l8-8M6 16a2 2 0 1 0 0 4 2 2 0 0 0 0-4M18 4a2 2 0 1 0 0 4 2 2 0 0 0 0-4",
  download: "M12 4v11M7 10l5 5 5-5M5 20h14",
  theme: "M20 14.5A8.5 8.5 0 0 1 9.5 4 8.5 8.5 0 1 0 20 14.5",
  search: "M10.5 4a6.5 6.5 0 1 0 0 13 6.5 6.5 0 0 0 0-13M15.5 15.5 20 20",
  target: "M12 4a8 8 0 1 0 0 16 8 8 0 0 0 0-16M12 10a2 2 0 1 0 0 4 2 2 0 0 0 0-4",
  keys: "M3 6h18v12H3zM7 10v.1M12 10v.1M17 10v.1M8 14.5h8",
  check: "M5 12.5l4.5 4.5L19 7.5",
};

export const createIcon = (name) =>
  svg("svg", { class: "icon", viewBox: "0 0 24 24", "aria-hidden": true }, svg("path", { d: ICON_PATHS[name] }));
