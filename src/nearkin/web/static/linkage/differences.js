// Mark where one cell differs from another: whole words, or the letters of a near-equal word.

import { h } from "../dom.js";
import { renderCell } from "../items.js";

// Beyond this many unmatched words, comparing each with each is slow and rarely telling.
const MAX_ALIGNED_WORDS = 30;

/** The parts at odd indices are words. */
const splitWords = (text) => text.split(/([\p{L}\p{N}\p{M}]+)/u);
const listWords = (parts) => parts.filter((_, index) => index % 2).map((word) => word.toLowerCase());

/** Return how many characters two words share at their start and, after those, at their end. */
function countSharedEnds(a, b) {
  const isEqual = (x, y) => x.toLowerCase() === y.toLowerCase();
  const limit = Math.min(a.length, b.length);
  let [prefix, suffix] = [0, 0];
  while (prefix < limit && isEqual(a[prefix], b[prefix])) prefix++;
  while (prefix + suffix < limit && isEqual(a.at(-1 - suffix), b.at(-1 - suffix))) suffix++;
  return { prefix, suffix, length: Math.max(a.length, b.length) };
}

function markWord(word, candidates) {
  const letters = [...word];
  const best = candidates
    .map((candidate) => countSharedEnds(letters, [...candidate]))
    .filter(({ prefix, suffix, length }) => 2 * (prefix + suffix) >= length)
    .sort((a, b) => b.prefix + b.suffix - a.prefix - a.suffix)[0];
  if (!best) return h("mark", word);
  // If the other word only adds letters, the letter beside the gap is marked.
  const start = Math.min(best.prefix, letters.length - 1);
  const end = Math.max(letters.length - best.suffix, start + 1);
  return [letters.slice(0, start).join(""), h("mark", letters.slice(start, end).join("")), letters.slice(end).join("")];
}

/** Return `text` as children, with a `mark` around whatever `other` lacks. Case and punctuation do not count. */
export function markDifferences(text, other) {
  if (!text || !other) return renderCell(text);
  const parts = splitWords(text);
  const [words, otherWords] = [listWords(parts), listWords(splitWords(other))];
  if (words.join("") === otherWords.join("")) return text;
  const [own, shared] = [new Set(words), new Set(otherWords)];
  const unmatched = [...shared].filter((word) => !own.has(word));
  const candidates = unmatched.length > MAX_ALIGNED_WORDS ? [] : unmatched;
  return parts.map((part, index) => (index % 2 && !shared.has(part.toLowerCase()) ? markWord(part, candidates) : part));
}
