/** The first stage: bytes to bounded frames. */
import * as Arr from "effect/Array"
import * as Cause from "effect/Cause"
import * as Effect from "effect/Effect"
import * as Pull from "effect/Pull"
import * as Stream from "effect/Stream"
import { KiB } from "./internal/bounds.ts"
import { Collector } from "./internal/protocol/collector.ts"
import type { Frame, Refusal } from "./internal/protocol/messages.ts"
import type { Limits } from "./Limits.ts"

export type { Frame, Refusal }

const LF = 0x0a
/** The next stage parses a whole array at once, so an array stays small however large the chunks are. */
const maxArrayBytes = 64 * KiB
/** The first replies to a burst then leave while the rest is being served, so that the client works at the same time. */
const maxArrayLength = 32

const isBlank = (frame: Frame | Refusal): boolean =>
  frame._tag === "Frame" && !frame.text.startsWith("{") && frame.text.trim() === ""

/** The lines of some chunks, an array at a time. An unfinished line stays in the collector. */
function* split(chunks: Iterable<Uint8Array>, collector: Collector): Generator<Array<Frame | Refusal>, undefined> {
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

/**
 * Splits bytes into lines of at most `maxMessageBytes`. CRLF, blank lines, a byte order mark and a last line without LF
 * are fine. A longer line is discarded as it arrives, and becomes a `Refusal` under its own id.
 */
export const decode =
  (limits: Pick<Limits, "maxMessageBytes">) =>
  <E, R>(input: Stream.Stream<Uint8Array, E, R>): Stream.Stream<Frame | Refusal, E, R> =>
    Stream.transformPull(input, (pull) =>
      Effect.sync(() => {
        const collector = new Collector(limits.maxMessageBytes)
        let arrays = split([], collector)
        let ended = false
        const read = Pull.catchDone(pull, () => {
          ended = true
          return Effect.succeed([Uint8Array.of(LF)])
        })
        const next = (): Pull.Pull<Arr.NonEmptyReadonlyArray<Frame | Refusal>, E> => {
          for (let frames = arrays.next().value; frames !== undefined; frames = arrays.next().value) {
            if (Arr.isReadonlyArrayNonEmpty(frames)) return Effect.succeed(frames)
          }
          if (ended) return Cause.done()
          return Effect.flatMap(read, (chunks) => {
            arrays = split(chunks, collector)
            return next()
          })
        }
        return Effect.suspend(next)
      })
    ) as Stream.Stream<Frame | Refusal, E, R>
