/** Gathers the pieces of one frame, be it a line or an HTTP body, and never holds more than the bound. */
import { allocate } from "../base/platform.ts"
import { KiB } from "../base/bounds.ts"
import { type Frame, type Refusal, refusal, refusedTargets } from "./messages.ts"
import { Overloaded, ParseError } from "../../Errors.ts"
import { frameTooLong } from "./frameLimits.ts"
import { Scanner } from "./scanner.ts"

const CR = 0x0d
export const LF: number = 0x0a
const byteOrderMark = [0xef, 0xbb, 0xbf]
/** A byte order mark and a line end are not counted, so a frame at its bound can be this much longer. */
export const uncountedBytes = 5

const utf8 = new TextDecoder("utf-8", { fatal: true })
const nothing: Uint8Array = new Uint8Array(0)

const withoutLineEnd = (bytes: Uint8Array): Uint8Array => {
  let end = bytes.length
  if (bytes[end - 1] === LF) end--
  if (bytes[end - 1] === CR) end--
  return end === bytes.length ? bytes : bytes.subarray(0, end)
}

/** The decoder drops a byte order mark. */
const countedLength = (bytes: Uint8Array): number =>
  bytes[0] === byteOrderMark[0] && byteOrderMark.every((byte, at) => bytes[at] === byte)
    ? bytes.length - 3
    : bytes.length

/** Pays for the buffer of an unfinished frame, as a lease does. */
export interface Payer {
  resize(bytes: number): boolean
}

export class Collector {
  readonly #maxBytes: number
  /** Pieces are copied here: kept as they come, a frame that arrives a byte at a time costs 200 times its size. */
  #buffer = nothing
  #length = 0
  #scanner: Scanner | undefined
  readonly #payer: Payer | undefined
  #hadNoRoom = false

  /** A frame that `payer` has no room for is refused as `Overloaded`. */
  constructor(maxBytes: number, payer?: Payer) {
    this.#maxBytes = maxBytes
    this.#payer = payer
  }

  /** The bytes held now. */
  get length(): number {
    return this.#length
  }

  /** Whether the frame is past its bound, and is being discarded. */
  get overflowed(): boolean {
    return this.#scanner !== undefined
  }

  push(piece: Uint8Array): void {
    const length = this.#length + piece.length
    const capacity = this.#maxBytes + uncountedBytes
    if (this.#scanner !== undefined || length > capacity) return this.discard(piece)
    if (length > this.#buffer.length) {
      const size = Math.min(capacity, Math.max(length, 2 * this.#buffer.length))
      this.#hadNoRoom = this.#payer?.resize(size) === false
      if (this.#hadNoRoom) return this.discard(piece)
      const grown = allocate(size)
      grown.set(this.#buffer.subarray(0, this.#length))
      this.#buffer = grown
    }
    this.#buffer.set(piece, this.#length)
    this.#length = length
  }

  /** Ends the frame with its last piece, and is ready for the next. A frame in one piece is never copied. */
  finish(last: Uint8Array = nothing): Frame | Refusal {
    let whole = last
    if (this.#length > 0 || this.#scanner !== undefined) {
      this.push(last)
      whole = this.#take()
    }
    whole = withoutLineEnd(whole)
    const bytes = countedLength(whole)
    if (bytes > this.#maxBytes) this.discard(whole)
    if (this.#scanner !== undefined) {
      const { id, kind, target } = this.#scanner
      this.#scanner = undefined
      const error = this.#hadNoRoom
        ? new Overloaded({ reason: "limits.memory is used up" })
        : frameTooLong(this.#maxBytes)
      this.#hadNoRoom = false
      refusedTargets.set(error, target)
      return refusal(error, id, undefined, kind)
    }
    try {
      return { _tag: "Frame", text: utf8.decode(whole), bytes }
    } catch {
      return refusal(new ParseError({ expected: "UTF-8" }))
    }
  }

  #take(): Uint8Array {
    const held = this.#buffer.subarray(0, this.#length)
    this.#length = 0
    this.#buffer = nothing
    this.#payer?.resize(0)
    return held
  }

  /** Gives up on keeping the frame. */
  discard(piece: Uint8Array): void {
    this.#scanner ??= new Scanner()
    this.#scanner.feed(this.#take())
    this.#scanner.feed(piece)
  }
}

/** The next stage parses a whole array at once, so an array stays small however large the chunks are. */
const maxArrayBytes = 64 * KiB
/** The first replies to a burst then leave while the rest is being served, so that the client works at the same time. */
const maxArrayLength = 32

const isBlank = (frame: Frame | Refusal): boolean =>
  frame._tag === "Frame" && !frame.text.startsWith("{") && frame.text.trim() === ""

/** The lines of some chunks, an array at a time. An unfinished line stays in the collector. */
export function* split(
  chunks: Iterable<Uint8Array>,
  collector: Collector
): Generator<Array<Frame | Refusal>, undefined> {
  let frames: Array<Frame | Refusal> = []
  let bytes = 0
  for (const chunk of chunks) {
    let start = 0
    for (let end = chunk.indexOf(LF); end !== -1; end = chunk.indexOf(LF, start)) {
      bytes += collector.length + end - start
      const frame = collector.finish(new Uint8Array(chunk.buffer, chunk.byteOffset + start, end - start))
      start = end + 1
      if (!isBlank(frame)) frames.push(frame)
      if (bytes < maxArrayBytes && frames.length < maxArrayLength) continue
      yield frames
      frames = []
      bytes = 0
    }
    if (start < chunk.length) collector.push(chunk.subarray(start))
  }
  yield frames
}
