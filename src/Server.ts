/** A server: its items behind the four stages. */
import * as Cause from "effect/Cause"
import * as Context from "effect/Context"
import * as Deferred from "effect/Deferred"
import * as Effect from "effect/Effect"
import * as Exit from "effect/Exit"
import * as Layer from "effect/Layer"
import type * as Sink from "effect/Sink"
import * as Stream from "effect/Stream"
import * as Dispatch from "./Dispatch.ts"
import type { SetupError, Violation } from "./Errors.ts"
import * as Frame from "./Frame.ts"
import type { Config, Options } from "./internal/config.ts"
import { type Engine, makeEngine } from "./internal/engine.ts"
import type { Item, ServicesOf, Unmet } from "./internal/item.ts"
import * as Lifetime from "./internal/lifetime.ts"
import * as Stdio from "./internal/stdio.ts"
import { Registry } from "./Registry.ts"
import * as Rpc from "./Rpc.ts"

export type { Config, Middleware, Options, Outcome } from "./internal/config.ts"

/** What a server with the items `I`, and middleware that needs `R`, needs from the application. */
export type Requirements<I, R = never> = Unmet<ServicesOf<I> | R>

/** The two ends of a connection. */
export interface Transport<E = never, R = never, E2 = E, R2 = R> {
  readonly input: Stream.Stream<Uint8Array, E, R>
  readonly output: Sink.Sink<unknown, Uint8Array, unknown, E2, R2>
}

/** What a server holds at one moment. */
export interface Stats {
  /** Handlers that have a slot, and have suspended. */
  readonly running: number
  /** Requests that wait for a slot. */
  readonly waiting: number
  /** Handlers that wait for the client's answer. */
  readonly asking: number
  /** Open `subscriptions/listen` requests. */
  readonly listening: number
}

/** What `make` gives, and the `Server` key stands for. */
export interface Service {
  readonly config: Config
  readonly stats: Effect.Effect<Stats>
  readonly registry: Registry["Service"]
  /**
   * Serves one connection until its input ends and its replies are written. It may be run again, or several times at
   * once. Interrupting it interrupts the handlers and releases both ends.
   */
  readonly serve: <E = never, R = never, E2 = never, R2 = never>(
    transport: Transport<E, R, E2, R2>
  ) => Effect.Effect<void, E | E2 | Violation, R | R2>
  /** Completes when the first connection has ended, or over HTTP, when the server has stopped. */
  readonly done: Effect.Effect<void>
  /** @internal */
  readonly engine: Engine
  /** @internal */
  readonly finish: Effect.Effect<void>
  /** @internal This server as `Server` and `Registry`. */
  readonly services: () => Context.Context<Server | Registry>
}

/** A server. Every handler has it, and `runStdio` and `Http.run` provide it. */
export class Server extends Context.Service<Server, Service>()("sluice-mcp/Server") {}

const pipeline = <E, R>(engine: Engine, { input, output }: Transport<E, R>): Effect.Effect<unknown, E | Violation, R> =>
  input.pipe(
    Frame.decode(engine.limits),
    Rpc.filter(engine.limits),
    Dispatch.run(engine.limits, engine),
    Rpc.encode(engine.limits, engine.config),
    Stream.run(output)
  )

/** Checks the options and registers the items. It starts no I/O. Handlers get the services that are in context here. */
export const make = <I extends Item<unknown> = never, R = never>(
  options: Options<I, R>
): Effect.Effect<Service, SetupError, Requirements<I, R>> =>
  Effect.gen(function* () {
    const engine: Engine = yield* makeEngine(options, () => services)
    const done = yield* Deferred.make<void>()
    const finish = Effect.asVoid(Deferred.succeed(done, undefined))
    const server: Service = {
      config: engine.config,
      stats: Effect.sync(() => ({ ...engine.monitor.counts })),
      registry: engine.catalog.registry,
      serve: <E, R1, E2, R2>(transport: Transport<E, R1, E2, R2>) =>
        engine.whileServing(pipeline<E | E2, R1 | R2>(engine, transport)).pipe(Effect.asVoid, Effect.ensuring(finish)),
      done: Deferred.await(done),
      engine,
      finish,
      services: () => services
    }
    const services = Context.add(Context.make(Server, server), Registry, server.registry)
    return server
  })

/**
 * Serves the stdin and stdout of the process, and sends whatever else is written to stdout to stderr. At the end of stdin
 * it ends the application, unless `onEnd` is `"continue"`. Start it with `launch`.
 */
export const runStdio = <I extends Item<unknown> = never, R = never>(
  options: Options<I, R> & { readonly onEnd?: "exit" | "continue" | undefined }
): Layer.Layer<Server | Registry, SetupError, Requirements<I, R>> =>
  Layer.effectContext(
    Effect.gen(function* () {
      const builder = yield* Effect.fiber
      const stdout = Stdio.claimStdout()
      const launched = (yield* Lifetime.Ended) !== undefined
      // Under `launch`, or after a failure, the claim stays: finalizers and a crash report are not for the host to parse.
      yield* Effect.addFinalizer((exit) =>
        launched || Exit.hasFails(exit) || Exit.hasDies(exit) ? Effect.void : Effect.sync(() => stdout.release())
      )
      const server = yield* make(options)
      const ended = (exit: Exit.Exit<void>): Effect.Effect<void> =>
        options.onEnd === "continue" || (Exit.isFailure(exit) && Cause.hasInterruptsOnly(exit.cause))
          ? Effect.ignoreCause(exit, { log: Exit.hasDies(exit) })
          : Lifetime.endApplication(builder, exit)
      yield* server.serve({ input: Stdio.stdin, output: stdout.output }).pipe(
        Effect.catchIf(Stdio.isHangUp, () => Effect.void),
        Effect.orDie,
        Effect.onExit(ended),
        Effect.forkScoped
      )
      return server.services()
    })
  ) as Layer.Layer<Server | Registry, SetupError, Requirements<I, R>>

/**
 * Builds an application, waits until its stdio server is done, and runs its finalizers, however its layers are merged.
 * A process that something else still keeps alive is ended a second later. With no stdio server it runs until interrupted.
 */
export const launch: <A, E, R>(layer: Layer.Layer<A, E, R>) => Effect.Effect<void, E, R> = Lifetime.launch
