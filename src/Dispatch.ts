/** The third stage: runs requests under the limits on concurrency, waiting, time and unwritten output. */
import * as Effect from "effect/Effect"
import * as Fiber from "effect/Fiber"
import * as Pull from "effect/Pull"
import * as Stream from "effect/Stream"
import type { Violation } from "./Errors.ts"
import type { Methods, Route } from "./internal/dispatch/contract.ts"
import { Intake } from "./internal/dispatch/intake.ts"
import { makeLane } from "./internal/dispatch/lane.ts"
import { Link } from "./internal/dispatch/link.ts"
import { Outbox } from "./internal/dispatch/outbox.ts"
import { withinOutputLimit } from "./internal/dispatch/output.ts"
import { isObject } from "./internal/json.ts"
import { emptyResult, type Incoming, type Outgoing, type Request, resultOf } from "./internal/protocol/messages.ts"
import type { Limits } from "./Limits.ts"

/** Gives the `result` of a request. Its failures are kept from the peer as a tool's are. */
export type Handler<R> = (request: Request) => Effect.Effect<Readonly<Record<string, unknown>>, unknown, R>

/** One handler as all of a server's methods. `ping` must never wait for a slot, so it is answered here. */
const methodsOf = <R>(limits: Limits, handler: Handler<R>): Methods => {
  const ping: Route = { method: "ping", kind: "instant", run: () => Effect.succeed(emptyResult) }
  const rest: Route = {
    method: "a request",
    kind: "handler",
    run: ({ request }) =>
      Effect.flatMap(handler(request) as ReturnType<Handler<never>>, (result) =>
        isObject(result)
          ? withinOutputLimit(resultOf(result), limits)
          : Effect.die(new TypeError("A result must be an object"))
      )
  }
  const ignore = (): undefined => undefined
  return {
    limits,
    monitor: {
      run: (route, task) => Effect.suspend(() => route.run(task)),
      moved: ignore,
      finished: ignore,
      refused: ignore
    },
    route: ({ method }) => (method === "ping" ? ping : rest),
    contextFor: (context) => context,
    openSession: ignore
  }
}

/**
 * Gives each request exactly one reply, or none if it is cancelled. Reading pauses while the replies are not being
 * taken or the waiting room is full. At the end of input, running requests drain before the stream ends.
 */
export function run<R>(
  limits: Limits,
  handler: Handler<R>
): <E, R2>(messages: Stream.Stream<Incoming, E, R2>) => Stream.Stream<Outgoing, E | Violation, R | R2>
/** @internal */
export function run(
  limits: Limits,
  handler: Methods
): <E, R>(messages: Stream.Stream<Incoming, E, R>) => Stream.Stream<Outgoing, E | Violation, R>
export function run<R>(
  limits: Limits,
  handler: Handler<R> | Methods
): <E, R2>(messages: Stream.Stream<Incoming, E, R2>) => Stream.Stream<Outgoing, unknown, R2> {
  const methods = typeof handler === "function" ? methodsOf(limits, handler) : handler
  return (messages) =>
    Stream.transformPull(
      messages,
      Effect.fnUntraced(function* (pull, scope) {
        const outbox = new Outbox()
        const lane = makeLane(limits.maxConcurrentRequests, limits.maxWaitingRequests)
        const link = new Link(methods, lane, [outbox.gate], true)
        const context = methods.contextFor(yield* Effect.context<never>())
        const channel = { outlet: outbox, context, caller: undefined, auth: undefined, headers: undefined }
        const session = methods.openSession(channel)
        const intake = new Intake(link, outbox, { ...channel, session })

        const drain = Effect.suspend(() => {
          link.awaited.close()
          return link.drain(() => outbox.watch())
        })
        const stop = Effect.suspend(() => {
          session?.close()
          return link.abort
        })
        const reader = yield* pull.pipe(
          Effect.flatMap((array) => intake.feed(array)),
          Effect.forever({ disableYield: true }),
          Pull.catchDone(() => drain),
          Effect.ensuring(Effect.map(stop, () => outbox.end())),
          Effect.forkIn(scope, { startImmediately: true })
        )
        // A failure of the input is reported after the last reply.
        return Effect.catchCause(outbox.take, (done) => Effect.andThen(Fiber.join(reader), Effect.failCause(done)))
      })
    )
}
