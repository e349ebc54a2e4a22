/** The second and fourth stages: frames to checked JSON-RPC messages, and replies back to bytes. */
import * as Arr from "effect/Array"
import * as Stream from "effect/Stream"
import { Reader } from "./internal/protocol/envelope.ts"
import type { Frame, Incoming, Outgoing, Refusal, Request } from "./internal/protocol/messages.ts"
import type { Identity } from "./internal/protocol/peer.ts"
import { makeWriter } from "./internal/protocol/wire.ts"
import type { Limits } from "./Limits.ts"

export type { Incoming, Outgoing, Request }

/**
 * Parses each frame and checks its envelope, id, depth, argument size and, for a batch, whether it is admitted. Each
 * frame gives one message: what fails a check becomes a `Refusal`, and its neighbours are untouched.
 */
export const filter =
  (limits: Limits) =>
  <E, R>(frames: Stream.Stream<Frame | Refusal, E, R>): Stream.Stream<Incoming, E, R> =>
    Stream.suspend(() => {
      const reader = new Reader(limits)
      return Stream.mapArray(frames, (array) => Arr.map(array, (frame) => reader.read(frame)))
    })

/**
 * Writes each message as a line of at most `maxMessageBytes`, and all that are ready as one chunk. A tagged error gets
 * its code from `Errors.codes`. `server` is the identity that results carry from revision 2026-07-28.
 */
export const encode =
  (limits: Pick<Limits, "maxMessageBytes">, server?: Identity) =>
  <E, R>(messages: Stream.Stream<Outgoing, E, R>): Stream.Stream<Uint8Array, E, R> => {
    const write = makeWriter(limits, server)
    return Stream.mapArray(messages, (array) => {
      let lines = ""
      for (const message of array) lines += `${write(message)}\n`
      return [Buffer.from(lines)]
    })
  }
