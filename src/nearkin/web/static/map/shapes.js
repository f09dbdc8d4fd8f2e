// Canvas primitives.

export const FONT_FAMILY = "Inter, system-ui, sans-serif";

export function fillCircle(context, [x, y], radius, fillStyle) {
  context.beginPath();
  context.arc(x, y, radius, 0, 2 * Math.PI);
  Object.assign(context, { fillStyle }).fill();
}

export function strokeCircle(context, [x, y], radius, lineWidth, strokeStyle) {
  context.beginPath();
  context.arc(x, y, radius, 0, 2 * Math.PI);
  Object.assign(context, { lineWidth, strokeStyle }).stroke();
}
