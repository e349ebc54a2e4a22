/** What the limits of a server and those of an item have in common. */
import { MiB } from "./bounds.ts"

/** The mark that `Limits.raised` puts on limits. */
export const Raised: unique symbol = Symbol.for("sluice-mcp/Limits/raised")

/** A frame is held as one string, and the runtime has none much longer than this. */
export const longestFrameBytes: number = 500 * MiB

export const aboveCeiling = (ceiling: number): string =>
  `is above its ceiling of ${ceiling}; to go higher, use Limits.raised({ ... })`
