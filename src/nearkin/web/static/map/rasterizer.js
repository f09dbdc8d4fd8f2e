// Rasterise antialiased, translucent points into a pixel buffer. Unlike WebGL, this is fast without a GPU.

import { parseColor } from "./colors.js";

// Positions are quantised to a quarter of a pixel, so that a slow transition does not jitter.
const SUBPIXEL_STEPS = 4;
export const MAX_POINT_RADIUS = 7;

/** Return a hex colour as one little-endian RGBA pixel. */
export function packColor(color) {
  const [red, green, blue] = parseColor(color);
  return 0xff000000 | (blue << 16) | (green << 8) | red;
}

/** Return a sprite for each subpixel position. Sprite i is `entries[offsets[i]:offsets[i + 1]]`,
 * as pairs of (pixel offset, alpha out of 256). */
function createSprites(radius, opacity, stride) {
  const extent = Math.ceil(radius);
  const entries = [];
  const offsets = [0];
  for (let sprite = 0; sprite < SUBPIXEL_STEPS ** 2; sprite++) {
    const x = ((sprite % SUBPIXEL_STEPS) + 0.5) / SUBPIXEL_STEPS - 0.5;
    const y = (Math.floor(sprite / SUBPIXEL_STEPS) + 0.5) / SUBPIXEL_STEPS - 0.5;
    for (let row = -extent; row <= extent; row++) {
      for (let column = -extent; column <= extent; column++) {
        const coverage = Math.min(1, radius + 0.5 - Math.hypot(column - x, row - y));
        if (coverage > 0.08) entries.push(row * stride + column, Math.round(256 * opacity * coverage));
      }
    }
    offsets.push(entries.length);
  }
  return [Int32Array.from(entries), Int32Array.from(offsets)];
}

export class PointRasterizer {
  /** The buffer is padded beyond the canvas, so that no point needs clipping. */
  constructor(canvas, width, height, pixelRatio) {
    canvas.width = Math.max(1, Math.round(width * pixelRatio));
    canvas.height = Math.max(1, Math.round(height * pixelRatio));
    // Stretched to a fractional size, the canvas would be resampled in every frame.
    Object.assign(canvas.style, { width: `${canvas.width / pixelRatio}px`, height: `${canvas.height / pixelRatio}px` });
    this.pixelRatio = pixelRatio;
    this.padding = Math.ceil(MAX_POINT_RADIUS * pixelRatio) + 1;
    this.context = canvas.getContext("2d", { alpha: false });
    this.image = new ImageData(canvas.width + 4 * this.padding, canvas.height + 4 * this.padding);
    this.pixels = new Int32Array(this.image.data.buffer);
  }

  fillBackground(color) {
    this.pixels.fill(packColor(color));
  }

  /** Draw the points `ids` (all, if null) at `position * scale + (x, y)`. Returns how many are visible. */
  drawPoints({ xs, ys }, { scale, x, y }, { colors, ids = null, radius, opacity }) {
    const { pixels, pixelRatio, padding } = this;
    const { width, height } = this.image;
    const [entries, offsets] = createSprites(Math.min(radius, MAX_POINT_RADIUS) * pixelRatio, opacity, width);
    const factor = scale * pixelRatio * SUBPIXEL_STEPS;
    const originX = (x * pixelRatio + 2 * padding) * SUBPIXEL_STEPS;
    const originY = (y * pixelRatio + 2 * padding) * SUBPIXEL_STEPS;
    const [min, maxX, maxY] = [padding, width - padding, height - padding].map((limit) => limit * SUBPIXEL_STEPS);
    const count = ids ? ids.length : xs.length;
    let visibleCount = 0;
    for (let index = 0; index < count; index++) {
      const id = ids ? ids[index] : index;
      const subpixelX = xs[id] * factor + originX;
      const subpixelY = ys[id] * factor + originY;
      if (!(subpixelX >= min && subpixelX < maxX && subpixelY >= min && subpixelY < maxY)) continue;
      visibleCount++;
      const center = (subpixelY >> 2) * width + (subpixelX >> 2);
      const sprite = (subpixelY & 3) * SUBPIXEL_STEPS + (subpixelX & 3);
      // Red and blue are 16 bits apart, so one multiplication blends both.
      const redBlue = colors[id] & 0xff00ff;
      const green = colors[id] & 0xff00;
      for (let entry = offsets[sprite], end = offsets[sprite + 1]; entry < end; entry += 2) {
        const pixelIndex = center + entries[entry];
        const alpha = entries[entry + 1];
        const backdrop = pixels[pixelIndex];
        pixels[pixelIndex] =
          0xff000000 |
          (((Math.imul(redBlue, alpha) + Math.imul(backdrop & 0xff00ff, 256 - alpha)) >>> 8) & 0xff00ff) |
          (((Math.imul(green, alpha) + Math.imul(backdrop & 0xff00, 256 - alpha)) >>> 8) & 0xff00);
      }
    }
    return visibleCount;
  }

  presentFrame() {
    this.context.putImageData(this.image, -2 * this.padding, -2 * this.padding);
  }
}

/** Return every `stride`-th point on two axes of `coordinates` (axis-major), centred on 0 and scaled
 * uniformly to fit `width` × `height`, with the resulting `unitsPerPixel`. */
export function fitCoordinates({ coordinates, rowCount, axes }, width, height, stride = 1) {
  const [xs, ys] = axes.map((axis) => {
    const values = coordinates.subarray(axis * rowCount, (axis + 1) * rowCount);
    return stride === 1 ? values.slice() : Float32Array.from({ length: Math.ceil(rowCount / stride) }, (_, index) => values[index * stride]);
  });
  const [[left, right], [bottom, top]] = [xs, ys].map(computeExtent);
  const unitsPerPixel = Math.max((right - left) / width, (top - bottom) / height) || 1;
  for (let index = 0; index < xs.length; index++) {
    xs[index] = (xs[index] - (left + right) / 2) / unitsPerPixel;
    ys[index] = ((bottom + top) / 2 - ys[index]) / unitsPerPixel;
  }
  return { xs, ys, unitsPerPixel };
}

function computeExtent(values) {
  let [min, max] = [Infinity, -Infinity];
  for (let index = 0; index < values.length; index++) {
    if (values[index] < min) min = values[index];
    if (values[index] > max) max = values[index];
  }
  return [min, max];
}
