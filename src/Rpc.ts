/**
 * Turns frames into checked JSON-RPC messages, and replies back into bytes. These are the second and fourth of a
 * server's four stages.
 */
import * as Arr from "effect/Array"
import * as Stream from "effect/Stream"
import { toUtf8 } from "./internal/base/platform.ts"
import { Reader } from "./internal/protocol/envelope.ts"
import type { Frame, Incoming, Outgoing, Refusal, Request } from "./internal/protocol/messages.ts"
import type { Identity } from "./internal/protocol/peer.ts"
import { makeWriter } from "./internal/protocol/wire.ts"
import type { Limits } from "./Limits.ts"

export type { Incoming, Outgoing, Request }

/**
 * Parses each frame and checks its envelope, id, depth and argument size, and whether a batch is allowed. Each frame
 * yields one message. A frame that fails a check becomes a `Refusal`, and does not affect the others.
 *
 * @example
 * ```ts
 * import { Stream } from "effect"
 * import { Frame, Limits, Rpc } from "sluice-mcp"
 *
 * const messages = (input: Stream.Stream<Uint8Array>) =>
 *   input.pipe(Frame.decode(Limits.defaults), Rpc.filter(Limits.defaults))
 * ```
 */
export const filter =
  (limits: Limits) =>
  <E, R>(frames: Stream.Stream<Frame | Refusal, E, R>): Stream.Stream<Incoming, E, R> =>
    Stream.suspend(() => {
      const reader = new Reader(limits)
      return Stream.mapArray(frames, (array) => Arr.map(array, (frame) => reader.read(frame)))
    })

/**
 * Writes each message as a line of at most `maxMessageBytes`. Messages that are ready together are written as one
 * chunk. A tagged error gets its code from `Errors.codes`. `server` is the name and version that results carry from
 * revision 2026-07-28.
 *
 * @example
 * ```ts
 * import { Stream } from "effect"
 * import { Limits, Rpc } from "sluice-mcp"
 *
 * const bytes = (replies: Stream.Stream<Rpc.Outgoing>) =>
 *   replies.pipe(Rpc.encode(Limits.defaults, { name: "echo", version: "1.0.0" }))
 * ```
 */
export const encode =
  (limits: Pick<Limits, "maxMessageBytes">, server?: Identity) =>
  <E, R>(messages: Stream.Stream<Outgoing, E, R>): Stream.Stream<Uint8Array, E, R> => {
    const write = makeWriter(limits, server)
    return Stream.mapArray(messages, (array) => {
      let lines = ""
      for (const message of array) lines += `${write(message)}\n`
      return [toUtf8(lines)]
    })
  }
