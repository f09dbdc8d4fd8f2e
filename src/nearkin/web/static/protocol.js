// Decode replies in the binary format that protocol.py defines.

const ARRAY_TYPES = { float32: Float32Array, int32: Int32Array, uint8: Uint8Array };

/** Verdicts, indexed by their codes in `history.pairs`. */
export const VERDICTS = ["same", "different", "unsure"];

/** Python could not be reached, as opposed to having rejected a message. */
export class ConnectionError extends Error {}

export function decodeReply(buffer) {
  const headerLength = new DataView(buffer).getUint32(0, true);
  const { reply, arrays } = JSON.parse(new TextDecoder().decode(new Uint8Array(buffer, 4, headerLength)));
  for (const [key, dtype, offset, count] of arrays) {
    reply[key] = new ARRAY_TYPES[dtype](buffer, 4 + headerLength + offset, count);
  }
  return reply;
}

/** Return a key for an unordered pair of row ids. */
export const getPairKey = (a, b) => (a < b ? `${a},${b}` : `${b},${a}`);
