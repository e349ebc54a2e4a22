/** Reads a request's body into a frame, within the frame's bound and the server's budget. */
import type { IncomingMessage } from "node:http"
import * as Effect from "effect/Effect"
import * as Stream from "effect/Stream"
import { Collector } from "../protocol/collector.ts"
import type { Frame, Refusal } from "../protocol/messages.ts"
import { buffersFull } from "./budget.ts"
import { Stop } from "./respond.ts"
import type { Visit } from "./site.ts"

/** How long an oversized body is read and dropped. That finds its id, and lets a client that is still sending hear. */
const discardMillis = 2000

/** Gives a consumer each chunk until it returns false. */
type Feed = (consume: (chunk: Uint8Array) => boolean) => Effect.Effect<void, unknown>

/** Node's own events: a `Stream` for each body costs as much as all the rest of a small call. */
const fromNode =
  (message: IncomingMessage): Feed =>
  (consume) =>
    Effect.callback<void, unknown>((resume) => {
      const onData = (chunk: Uint8Array): void => {
        if (consume(chunk)) return
        message.off("data", onData).pause()
        resume(Effect.void)
      }
      message.on("data", onData)
      message.on("end", () => {
        message.off("data", onData)
        resume(Effect.void)
      })
    })

/** For a body that has all arrived. */
const fromBuffer =
  (message: IncomingMessage): Feed =>
  (consume) => {
    const whole = message.read() as Uint8Array | null
    if (whole !== null) consume(whole)
    return Effect.void
  }

const feedOf = ({ node, headers, request }: Visit): Feed => {
  // The application's middleware has read the body, and Effect has kept it.
  if (node?.request.readableEnded) {
    return (consume) => Effect.map(request.arrayBuffer, (bytes) => void consume(new Uint8Array(bytes)))
  }
  if (node === undefined || headers.expect !== undefined || headers.upgrade !== undefined) {
    return (consume) => Stream.runForEachWhile(request.stream, (chunk) => Effect.succeed(consume(chunk)))
  }
  return node.request.complete ? fromBuffer(node.request) : fromNode(node.request)
}

export const readBody = (visit: Visit): Effect.Effect<Frame | Refusal, Stop> => {
  const collector = new Collector(visit.site.engine.limits.maxMessageBytes)
  let overloaded = false
  let giveUpAt: number | undefined
  const consume = (chunk: Uint8Array): boolean => {
    if (!collector.overflowed) overloaded ||= !visit.charge.draw(chunk.length)
    // A refused body is dropped like an oversized one, so that the 503 too can name its request.
    if (overloaded) collector.discard(chunk)
    else collector.push(chunk)
    return !collector.overflowed || performance.now() < (giveUpAt ??= performance.now() + discardMillis)
  }
  return Effect.matchEffect(feedOf(visit)(consume), {
    onFailure: () => Effect.fail(Stop.rule(400, "The request's body is missing or broken off")),
    onSuccess: () => {
      const frame = collector.finish()
      return overloaded && frame._tag === "Refusal" ? Effect.fail(Stop.of(buffersFull(), frame)) : Effect.succeed(frame)
    }
  })
}
