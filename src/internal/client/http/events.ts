/** Cuts the bytes of an event stream into events. It holds one event's data, within a bound, and nothing else that grows. */
import { KiB } from "../../base/bounds.ts"
import { Collector, LF, type Payer } from "../../protocol/collector.ts"
import type { Frame, Refusal } from "../../protocol/messages.ts"

/** A line other than `data` is ignored if it is longer than this. */
export const maxFieldBytes: number = KiB

const CR = 0x0d
const COLON = 0x3a
const SPACE = 0x20
const lineBreak = Uint8Array.of(LF)
const utf8 = new TextDecoder()

export interface ServerEvent {
  readonly type: string
  readonly data: Frame | Refusal
}

/** Where a stream has got to, which outlives the response that carried it. */
export interface Position {
  lastEventId?: string | undefined
  retryMillis?: number
}

export class EventReader {
  readonly #data: Collector
  readonly #position: Position
  readonly #line = new Uint8Array(maxFieldBytes)
  #length = 0
  #in: "name" | "dataStart" | "data" | "field" = "name"
  #afterCR = false
  #hasData = false
  #type = ""
  #id: string | undefined

  constructor(maxDataBytes: number, position: Position, payer?: Payer) {
    this.#data = new Collector(maxDataBytes, payer)
    this.#position = position
    this.#id = position.lastEventId
  }

  /** Yields once for each line, with the event that it ends, if any. */
  *read(chunk: Uint8Array): Generator<ServerEvent | undefined, undefined> {
    let start = 0
    for (let at = 0; at < chunk.length; at++) {
      const byte = chunk[at]
      if (byte !== LF && byte !== CR) continue
      const piece = chunk.subarray(start, at)
      const isSecondOfPair = byte === LF && this.#afterCR && piece.length === 0
      this.#afterCR = byte === CR
      start = at + 1
      if (isSecondOfPair) continue
      this.#take(piece)
      yield this.#endLine()
    }
    if (start === chunk.length) return
    this.#afterCR = false
    this.#take(chunk.subarray(start))
  }

  #take(piece: Uint8Array): void {
    let rest = piece
    if (this.#in === "name") {
      const colon = rest.indexOf(COLON)
      if (colon === -1) return this.#keep(rest)
      this.#keep(rest.subarray(0, colon + 1))
      rest = rest.subarray(colon + 1)
      if (this.#text() === "data:") this.#startData()
      else this.#in = "field"
    }
    if (this.#in === "field") return this.#keep(rest)
    if (rest.length === 0) return
    this.#data.push(this.#in === "dataStart" && rest[0] === SPACE ? rest.subarray(1) : rest)
    this.#in = "data"
  }

  #startData(): void {
    if (this.#hasData) this.#data.push(lineBreak)
    this.#hasData = true
    this.#in = "dataStart"
  }

  #keep(piece: Uint8Array): void {
    if (this.#length + piece.length <= maxFieldBytes) this.#line.set(piece, this.#length)
    this.#length += piece.length
  }

  /** The decoder drops the byte order mark that a stream may start with. */
  #text(): string {
    return this.#length > maxFieldBytes ? "" : utf8.decode(this.#line.subarray(0, this.#length))
  }

  #endLine(): ServerEvent | undefined {
    if (this.#length === 0) return this.#endEvent()
    const [, name, value = ""] = /^(event|id|retry): ?(.*)$/s.exec(this.#in === "field" ? this.#text() : "") ?? []
    if (name === "event") this.#type = value
    // An id goes back in a header, so one that a header cannot hold is of no use.
    else if (name === "id") this.#id = /^[ -~]+$/.test(value) ? value : undefined
    else if (name === "retry" && /^\d+$/.test(value)) this.#position.retryMillis = Number(value)
    this.#length = 0
    this.#in = "name"
    return undefined
  }

  #endEvent(): ServerEvent | undefined {
    const event = this.#hasData ? { type: this.#type || "message", data: this.#data.finish() } : undefined
    this.#position.lastEventId = this.#id
    this.#hasData = false
    this.#type = ""
    // An event with no data only marks a place to resume from.
    return event?.data._tag === "Frame" && event.data.bytes === 0 ? undefined : event
  }
}
