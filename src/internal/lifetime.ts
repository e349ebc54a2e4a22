/** Ties the life of an application to that of its stdio server. */
import * as Context from "effect/Context"
import * as Deferred from "effect/Deferred"
import * as Effect from "effect/Effect"
import * as Exit from "effect/Exit"
import type * as Fiber from "effect/Fiber"
import * as Layer from "effect/Layer"
import * as References from "effect/References"
import * as Runtime from "effect/Runtime"

/** Present under `launch`, which waits for it. */
export const Ended: Context.Reference<Deferred.Deferred<void> | undefined> = Context.Reference<
  Deferred.Deferred<void> | undefined
>("sluice-mcp/Ended", { defaultValue: () => undefined })

export const launch = <A, E, R>(layer: Layer.Layer<A, E, R>): Effect.Effect<void, E, R> =>
  Effect.suspend(() => {
    const ended = Deferred.makeUnsafe<void>()
    return Effect.andThen(Layer.build(layer), Deferred.await(ended)).pipe(
      Effect.scoped,
      Effect.provideService(Ended, ended),
      Effect.provideService(References.LogToStderr, true),
      // The host has gone, and a stray timer must not leave the process behind. This one keeps nothing alive itself.
      Effect.map(() => void setTimeout(() => process.exit(), 1000).unref())
    )
  })

/** Ends the application that `builder` built. Without `launch`, interrupting that fiber is all there is to try. */
export const endApplication = (builder: Fiber.Fiber<unknown, unknown>, exit: Exit.Exit<void>): Effect.Effect<void> =>
  Effect.flatMap(Ended, (ended) => {
    if (ended !== undefined) return Effect.asVoid(Deferred.done(ended, exit))
    const code = Context.make(Runtime.InterruptExitCode, Exit.isSuccess(exit) ? 0 : 1)
    const report = Exit.isSuccess(exit) ? Effect.void : Effect.logError(exit.cause)
    return Effect.map(report, () => void setImmediate(() => builder.interruptUnsafe(undefined, code)))
  })
