/**
 * Runs requests within the limits on concurrency, waiting, time and unwritten output. This is the third of a server's
 * four stages.
 */
import * as Effect from "effect/Effect"
import * as Fiber from "effect/Fiber"
import * as Pull from "effect/Pull"
import * as Scope from "effect/Scope"
import * as Stream from "effect/Stream"
import type { Violation } from "./Errors.ts"
import { isObject } from "./internal/base/json.ts"
import { Mistake } from "./internal/base/mistake.ts"
import { Connection } from "./internal/dispatch/connection.ts"
import type { Methods, Route } from "./internal/dispatch/contract.ts"
import { ConnectionCredentials } from "./internal/dispatch/identity.ts"
import { Intake } from "./internal/dispatch/intake.ts"
import { Backlog, Outbox } from "./internal/dispatch/outbox.ts"
import { withinOutputLimit } from "./internal/dispatch/output.ts"
import { memoryFor } from "./internal/limits/memory.ts"
import { Pool } from "./internal/limits/pool.ts"
import { makeQuota } from "./internal/limits/quota.ts"
import { Scheduler } from "./internal/limits/scheduler.ts"
import { emptyResult, type Incoming, type Outgoing, type Request, resultOf } from "./internal/protocol/messages.ts"
import type { Limits } from "./Limits.ts"

/**
 * A function that returns the `result` of a request. As with a tool, the details of its failures are not sent to the
 * peer.
 */
export type Handler<R> = (request: Request) => Effect.Effect<Readonly<Record<string, unknown>>, unknown, R>

export type { Methods }

/** One handler as all of a server's methods. `ping` must never wait for a slot, so it is answered here. */
const methodsOf = <R>(limits: Limits, handler: Handler<R>): Methods => {
  const ping: Route = { method: "ping", kind: "instant", run: () => Effect.succeed(emptyResult) }
  const rest: Route = {
    method: "a request",
    kind: "handler",
    run: ({ request }) =>
      Effect.flatMap(handler(request.pin()) as ReturnType<Handler<never>>, (result) =>
        isObject(result)
          ? withinOutputLimit(resultOf(result), limits)
          : Effect.die(new Mistake("A result must be an object"))
      )
  }
  const memory = memoryFor(limits)
  const ignore = (): undefined => undefined
  return {
    _tag: "Methods",
    limits,
    monitor: {
      run: (route, context) => Effect.suspend(() => route.run(context)),
      moved: ignore,
      finished: ignore,
      refused: ignore
    },
    memory,
    scheduler: new Scheduler(memory),
    route: ({ method }) => (method === "ping" ? ping : rest),
    contextFor: (context) => context,
    openSession: ignore
  }
}

/**
 * Runs `handler` for each request. Each request gets exactly one reply, or none if it is cancelled. Reading pauses
 * while the replies are not being consumed or too many requests are waiting. At the end of input, running requests get
 * time to finish before the stream ends.
 *
 * @example
 * ```ts
 * import { Effect, Stream } from "effect"
 * import { Dispatch, Frame, Limits, Rpc } from "sluice-mcp"
 *
 * const echo = Dispatch.run(Limits.defaults, (request) => Effect.succeed({ method: request.method }))
 *
 * const replies = (input: Stream.Stream<Uint8Array>) =>
 *   input.pipe(Frame.decode(Limits.defaults), Rpc.filter(Limits.defaults), echo)
 * ```
 */
export const run = <R = never>(
  limits: Limits,
  handler: Handler<R> | Methods
): (<E, R2>(messages: Stream.Stream<Incoming, E, R2>) => Stream.Stream<Outgoing, E | Violation, R | R2>) => {
  const methods = typeof handler === "function" ? methodsOf(limits, handler) : handler
  return (messages) =>
    Stream.transformPull(
      messages,
      Effect.fnUntraced(function* (pull, scope) {
        const auth = yield* ConnectionCredentials
        const outbox = new Outbox(new Backlog(new Pool(Infinity, { within: [methods.memory, 2] }), auth?.caller))
        yield* Scope.addFinalizer(
          scope,
          Effect.sync(() => outbox.discard())
        )
        const quota = makeQuota(limits, auth?.caller, true)
        const connection = new Connection(methods, quota, [outbox.gate], true)
        connection.onIdle = () => outbox.hurry()
        const services = methods.contextFor(yield* Effect.context<never>())
        const channel = { outlet: outbox, services, caller: auth?.caller, auth, headers: undefined }
        const session = methods.openSession(channel)
        const intake = new Intake(connection, outbox, { ...channel, session })

        const drain = Effect.suspend(() => {
          connection.isClosing = true
          connection.pending.close()
          return connection.drain(() => outbox.watch())
        })
        const stop = Effect.suspend(() => {
          session?.close()
          return connection.abort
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
