/** Reads the response bodies of one server, within a bound for each frame and another for all of them together. */
import { KiB } from "../../base/bounds.ts"
import { nextTurn } from "../../base/platform.ts"
import { Collector } from "../../protocol/collector.ts"
import type { Frame, Refusal } from "../../protocol/messages.ts"
import { BadReply } from "../errors.ts"
import { EventReader, type Position, type ServerEvent } from "./events.ts"

/** Unfinished frames may together hold as much as this many of the longest. */
export const maxLongFrames = 4
/** A frame this short is read even when the others have taken all the room. */
const shortFrameBytes = 64 * KiB
/** What is read of one stream before the event loop gets a turn. */
const linesPerTurn = 128

export const isEventStream = (response: Response): boolean =>
  /^text\/event-stream\b/i.test(response.headers.get("content-type") ?? "")

export const discard = (response: Response): void => void response.body?.cancel().catch(() => {})

export class Bodies {
  readonly #maxFrameBytes: number
  #held = 0

  constructor(maxFrameBytes: number) {
    this.#maxFrameBytes = maxFrameBytes
  }

  /** A body that is one frame. The rest of one that is too long is not read. */
  async whole(response: Response, maxBytes: number = this.#maxFrameBytes): Promise<Frame | Refusal> {
    const collector = new Collector(maxBytes)
    await this.#read(response, collector, (chunk) => {
      collector.push(chunk)
      return !collector.overflowed
    })
    return collector.finish()
  }

  events(response: Response, position: Position, onEvent: (event: ServerEvent) => void): Promise<void> {
    const reader = new EventReader(this.#maxFrameBytes, position)
    let lines = 0
    return this.#read(response, reader, async (chunk) => {
      for (const event of reader.read(chunk)) {
        if (event !== undefined) onEvent(event)
        if (++lines % linesPerTurn === 0) await new Promise<void>((resolve) => nextTurn(resolve))
      }
      return true
    })
  }

  /** `take` says whether to go on. */
  async #read(
    response: Response,
    holder: { readonly length: number },
    take: (chunk: Uint8Array) => boolean | Promise<boolean>
  ): Promise<void> {
    const reader: ReadableStreamDefaultReader<Uint8Array> | undefined = response.body?.getReader()
    if (reader === undefined) return
    const room = maxLongFrames * this.#maxFrameBytes
    let counted = 0
    try {
      for (let next = await reader.read(); !next.done && (await take(next.value)); next = await reader.read()) {
        this.#held += holder.length - counted
        counted = holder.length
        if (this.#held > room && counted > shortFrameBytes) {
          throw new BadReply({ message: `The server's unfinished replies together exceed ${room} bytes` })
        }
      }
    } finally {
      this.#held -= counted
      reader.cancel().catch(() => {})
    }
  }
}
