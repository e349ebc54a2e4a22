/** The pools that all callers of an HTTP server share. Each follows the rule in `shares.ts`. */
import { KiB } from "../../../base/bounds.ts"
import { Shares } from "../../../limits/shares.ts"
import type { Gate } from "../../../limits/gate.ts"
import type { FrameLimits } from "../../../protocol/frameLimits.ts"
import type { RefusalLog } from "../../../server/refusals.ts"
import type { Settings } from "../settings.ts"
import { Buffers, type Stall } from "./buffers.ts"
import { type CostlyPool, makeCostlyPool } from "./costly.ts"
import { type LargePool, makeLargePool } from "./large.ts"
import { Lobby } from "./lobby.ts"
import { maxParsedBytes, Slots } from "./slots.ts"
import { Streams } from "./streams.ts"

export interface Budget {
  readonly slots: Slots
  readonly buffers: Buffers
  /** What every handler must pass. */
  readonly gates: ReadonlyArray<Gate>
  readonly large: LargePool
  readonly costly: CostlyPool
  readonly streams: Streams
  /** The bytes of handlers that wait for a client. */
  readonly asking: Shares
  readonly lobby: Lobby
}

const stalls: Readonly<Record<Stall["kind"], string>> = {
  upload: "a request whose body had stalled",
  "hung up": "a call whose client had hung up",
  reply: "a reply that was not being read",
  stream: "an event stream that was not being read"
}

export const makeBudget = (settings: Settings, limits: FrameLimits, log: RefusalLog): Budget => {
  const slots = new Slots(settings.maxRunning, limits.maxConcurrentRequests)
  const buffers = new Buffers(settings.maxBufferedBytes, limits.maxMessageBytes, ({ kind }) =>
    log.warn(`Cut ${stalls[kind]}, to free room in capacity.maxBufferedBytes`)
  )
  return {
    slots,
    buffers,
    gates: [slots, buffers],
    large: makeLargePool(settings, limits),
    costly: makeCostlyPool(),
    streams: new Streams(settings.maxStreams, () =>
      log.warn("Cut an event stream of the caller with most, since capacity.maxStreams is used up")
    ),
    asking: new Shares(maxParsedBytes),
    lobby: new Lobby(Math.ceil(settings.maxBufferedBytes / (32 * KiB)))
  }
}
