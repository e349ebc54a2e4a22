/** Reads a value that should be an array, as `objectOrEmpty` reads one that should be an object. */

export const arrayOrEmpty = (value: unknown): ReadonlyArray<unknown> => (Array.isArray(value) ? value : [])

export const concatBytes = (pieces: ReadonlyArray<Uint8Array>): Uint8Array => {
  const whole = new Uint8Array(pieces.reduce((sum, { length }) => sum + length, 0))
  pieces.reduce((at, piece) => (whole.set(piece, at), at + piece.length), 0)
  return whole
}

/** The most that any of `sizes` may have, if together they are to fit `total`. A small one leaves its rest to the others. */
export const fairShare = (sizes: ReadonlyArray<number>, total: number): number => {
  const ascending = [...sizes].sort((a, b) => a - b)
  let left = total
  for (const [at, size] of ascending.entries()) {
    const share = left / (ascending.length - at)
    if (size > share) return share
    left -= size
  }
  return Number.POSITIVE_INFINITY
}
