/** Reads the response bodies of one server, within a bound for each frame. Each is given an empty lease, and empties it. */
import type { HttpResponse } from "../../base/outbound.ts"
import { nextTurn } from "../../base/platform.ts"
import { readBody } from "../../limits/body.ts"
import { memoryFull } from "../../limits/memory.ts"
import type { Lease } from "../../limits/pool.ts"
import { Collector, uncountedBytes } from "../../protocol/collector.ts"
import { frameTooLong } from "../../protocol/frameLimits.ts"
import { type Frame, type Refusal, refusal } from "../../protocol/messages.ts"
import { EventReader, type Position, type ServerEvent } from "./events.ts"

/** What is read of one stream before the event loop gets a turn. */
const linesPerTurn = 128

export const isEventStream = (response: HttpResponse): boolean =>
  /^text\/event-stream\b/i.test(response.header("content-type") ?? "")

export class Bodies {
  readonly #maxFrameBytes: number

  constructor(maxFrameBytes: number) {
    this.#maxFrameBytes = maxFrameBytes
  }

  /** A body that is one frame. */
  async whole({ body }: HttpResponse, lease?: Lease, maxBytes: number = this.#maxFrameBytes): Promise<Frame | Refusal> {
    const bytes = await readBody(body, maxBytes + uncountedBytes, lease).finally(() => lease?.release())
    if (typeof bytes !== "string") return new Collector(maxBytes).finish(bytes)
    return refusal(bytes === "no room" ? memoryFull() : frameTooLong(maxBytes))
  }

  async events(
    { body }: HttpResponse,
    lease: Lease,
    position: Position,
    onEvent: (event: ServerEvent) => void
  ): Promise<void> {
    const reader = new EventReader(this.#maxFrameBytes, position, lease)
    let lines = 0
    try {
      for await (const chunk of body) {
        for (const event of reader.read(chunk)) {
          if (event !== undefined) onEvent(event)
          if (++lines % linesPerTurn === 0) await new Promise<void>((resolve) => nextTurn(resolve))
        }
      }
    } finally {
      lease.release()
    }
  }
}
