import { MiB } from "../base/bounds.ts"

/** The bounds that a client holds its server to. A value exactly at its bound passes. */
export interface ClientLimits {
  /** The nesting of a message, whose envelope is the first level. */
  readonly maxDepth: number
  /** The messages of one batch, which a server of 2025-03-26 may send. Without this, none is accepted. */
  readonly maxBatchSize?: number
  /** Whether a reply's large integers are carried unrounded, for a client that only writes them out again. */
  readonly keepsDigits?: boolean
  /** The server's requests that are being answered at once, and the questions of one `input_required` result. */
  readonly maxQuestions: number
  /** Refusals that the transport has not yet taken; and, apart from those, cancels. Further ones are dropped. */
  readonly maxUnsentMessages: number
  /** How often one request is sent, when each result is `input_required`. */
  readonly maxRounds: number
  /** The pages of one list. */
  readonly maxListPages: number
  /** The items of one list, as the JSON of each page's array. */
  readonly maxListBytes: number
}

export interface UpstreamLimits extends ClientLimits {
  /** One line, event or body. */
  readonly maxFrameBytes: number
}

/** For a server that is not trusted. */
export const upstreamLimits: UpstreamLimits = {
  maxFrameBytes: 16 * MiB,
  maxDepth: 256,
  maxBatchSize: 1024,
  keepsDigits: true,
  maxQuestions: 64,
  maxUnsentMessages: 1024,
  maxRounds: 100,
  maxListPages: 1000,
  maxListBytes: 16 * MiB
}
