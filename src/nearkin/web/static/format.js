// Format numbers for display.

export const formatInteger = (value) => value.toLocaleString("en");

export const formatCount = (count, noun) => `${formatInteger(count)} ${noun}${count === 1 ? "" : "s"}`;

export const formatPercent = (fraction) => `${Math.round(100 * fraction)}%`;

export const formatDistance = (value) =>
  value.toLocaleString("en", Math.abs(value) >= 1000 ? { maximumFractionDigits: 0 } : { maximumSignificantDigits: 3 });

export const capitalize = (text) => text[0].toUpperCase() + text.slice(1);
