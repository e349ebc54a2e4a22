/** Ties the life of an application to that of its stdio server. */
import * as Context from "effect/Context"
import * as Deferred from "effect/Deferred"
import * as Effect from "effect/Effect"
import * as Exit from "effect/Exit"
import type * as Fiber from "effect/Fiber"
import * as Layer from "effect/Layer"
import * as References from "effect/References"
import * as Runtime from "effect/Runtime"
import { claimStdout } from "./stdio.ts"
import { noteStart } from "../unstarted.ts"

/** Present under `launch`, which waits for it. */
export const Ended: Context.Reference<Deferred.Deferred<void> | undefined> = Context.Reference<
  Deferred.Deferred<void> | undefined
>("sluice-mcp/Ended", { defaultValue: () => undefined })

/** How long the rest of the application gets to wind down by itself. */
const graceMillis = 1000

/** The runtime is about to report a failure on stdout, where a host would try to parse it. */
const divertReport: Effect.Effect<void> = Effect.sync(() => {
  const stdout = claimStdout()
  setTimeout(() => stdout.release(), graceMillis).unref()
})

export const launch = <A, E, R>(layer: Layer.Layer<A, E, R>): Effect.Effect<void, E, R> =>
  Effect.suspend(() => {
    noteStart()
    const ended = Deferred.makeUnsafe<void>()
    const end = Deferred.await(ended)
    // A layer that runs a loop as it is built would never be ready, and so would outlive the host.
    const overdue = Effect.andThen(Effect.exit(end), Effect.delay(end, graceMillis))
    return Effect.andThen(Layer.build(layer), end).pipe(
      Effect.raceFirst(overdue),
      Effect.scoped,
      Effect.tapCause(() => divertReport),
      Effect.provideService(Ended, ended),
      Effect.provideService(References.LogToStderr, true),
      // The host has gone, and a stray timer must not leave the process behind. This one keeps nothing alive itself.
      Effect.map(() => void setTimeout(() => process.exit(), graceMillis).unref())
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
