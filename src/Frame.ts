/** Splits bytes into frames of bounded size. This is the first of a server's four stages. */
import * as Arr from "effect/Array"
import * as Cause from "effect/Cause"
import * as Effect from "effect/Effect"
import * as Pull from "effect/Pull"
import * as Stream from "effect/Stream"
import { Collector, LF, split } from "./internal/protocol/collector.ts"
import type { Frame, Refusal } from "./internal/protocol/messages.ts"
import type { Limits } from "./Limits.ts"

export type { Frame, Refusal }

/**
 * Splits bytes into lines of at most `maxMessageBytes`. It accepts CRLF, blank lines, a byte order mark and a last line
 * without LF. A longer line is discarded as it arrives, and becomes a `Refusal` that carries the message's id.
 *
 * @example
 * ```ts
 * import { Stream } from "effect"
 * import { Frame } from "sluice-mcp"
 *
 * const bytes = Stream.make(new TextEncoder().encode('{"jsonrpc":"2.0","id":1,"method":"ping"}\n'))
 * const frames = bytes.pipe(Frame.decode({ maxMessageBytes: 4096 }))
 * ```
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
