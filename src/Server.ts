/** Builds a server from tools, resources and prompts, and serves it over stdio or a transport of your own. */
import * as Cause from "effect/Cause"
import * as Context from "effect/Context"
import * as Deferred from "effect/Deferred"
import * as Effect from "effect/Effect"
import * as Exit from "effect/Exit"
import * as Layer from "effect/Layer"
import * as Scope from "effect/Scope"
import type * as Sink from "effect/Sink"
import * as Stream from "effect/Stream"
import { nodeStdio } from "#node-stdio"
import * as Dispatch from "./Dispatch.ts"
import { InvalidConfig, type SetupError, type Violation } from "./Errors.ts"
import * as Frame from "./Frame.ts"
import { extensionsFor, type Item, type Needs, type Provides, type Unmet } from "./internal/server/catalog/item.ts"
import { type ServerFeatures, serverFeatureTypes } from "./internal/features/options.ts"
import { paging } from "./internal/features/paging/extension.ts"
import { toolSearch } from "./internal/features/search/extension.ts"
import type { TaskLayer } from "./internal/features/tasks/layer.ts"
import { assemble, forOneClient } from "./internal/server/assemble.ts"
import { audit } from "./internal/server/audit/extension.ts"
import { type Config, type CoreOptions, warnOfIgnored } from "./internal/server/config.ts"
import type { ServerCore } from "./internal/server/core.ts"
import { admitClients } from "./internal/server/extensions.ts"
import type { Middleware, Outcome } from "./internal/server/middleware.ts"
import { Registry } from "./Registry.ts"
import * as Rpc from "./Rpc.ts"

export type { AuditRecord } from "./internal/server/audit/record.ts"
export type { Access, AccessItem, Decision } from "./internal/server/catalog/access.ts"
export type { Config } from "./internal/server/config.ts"
export type { Around, Middleware, Outcome } from "./internal/server/middleware.ts"

/** The options that every kind of server takes. `I` is its items, and `R` is the services that its middleware needs. */
export interface Options<I extends Item<unknown> = Item, R = never> extends CoreOptions<I, R>, ServerFeatures {}

/** The services that the application must provide to a server with the items `I` and middleware that needs `R`. */
export type Requirements<I, R = never> = Unmet<Needs<I, R>>

/**
 * The middleware that `Server.providing` returns. It is not a plain function type, because TypeScript would then count
 * the arguments of `Cli.run` too early.
 */
export type Providing<R, P> = Middleware<R | Provides<P>> & { readonly length: number }

/**
 * Makes middleware that provides the services `P` to `run`. Handlers can then use those services, and the application
 * does not have to provide them to the server.
 *
 * @example
 * ```ts
 * import { Context, Effect } from "effect"
 * import { Call, Server } from "sluice-mcp"
 *
 * class Tenant extends Context.Service<Tenant, string>()("Tenant") {}
 *
 * const tenant = Effect.map(Call.Call, (call) => call.caller ?? "local")
 * const middleware = Server.providing<Tenant>()((run) => Effect.provideServiceEffect(run, Tenant, tenant))
 * ```
 */
export const providing =
  <P>() =>
  <R = never>(
    middleware: (run: Effect.Effect<Outcome, unknown, P>) => Effect.Effect<Outcome, unknown, R>
  ): Providing<R, P> =>
    middleware

/** The input and output of one connection, as bytes. */
export interface Transport<E = never, R = never, E2 = E, R2 = R> {
  readonly input: Stream.Stream<Uint8Array, E, R>
  readonly output: Sink.Sink<unknown, Uint8Array, unknown, E2, R2>
}

/** Counts of the work that a server has in progress at one moment. */
export interface Stats {
  /** How many handlers have started and are now suspended. One that finishes without suspending is not counted. */
  readonly running: number
  /** How many requests are waiting for their turn to run. */
  readonly waiting: number
  /** How many handlers are waiting for the client's answer. */
  readonly asking: number
  /** How many `subscriptions/listen` requests are open. */
  readonly listening: number
}

/** A server, as `Server.make` returns it and the `Server` service holds it. */
export interface Service {
  /** The server's settings, with every default filled in. */
  readonly config: Config
  /** Reads the current counts of running and waiting work. */
  readonly stats: Effect.Effect<Stats>
  /** Adds and removes the server's items. */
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
  readonly core: ServerCore
  /** @internal */
  readonly finish: Effect.Effect<void>
  /** @internal This server as `Server` and `Registry`. */
  readonly services: () => Context.Context<Server | Registry>
}

/**
 * The service that holds the current server. Every handler can use it, and `Server.runStdio` and `Http.run` provide it.
 *
 * @example
 * ```ts
 * import { Effect } from "effect"
 * import { Server } from "sluice-mcp"
 *
 * const waiting = Effect.gen(function* () {
 *   const server = yield* Server.Server
 *   return (yield* server.stats).waiting
 * })
 * ```
 */
export class Server extends Context.Service<Server, Service>()("sluice-mcp/Server") {}

const pipeline = <E, R>(
  core: ServerCore,
  { input, output }: Transport<E, R>
): Effect.Effect<unknown, E | Violation, R> =>
  input.pipe(
    Frame.decode(core.limits),
    Rpc.filter(core.limits),
    Dispatch.run(core.limits, core),
    Rpc.encode(core.limits, core.identity),
    Stream.run(output)
  )

/**
 * Checks the options and registers the items, but does not start serving. Handlers get the services in the current
 * context. Anything that an item holds open, such as a process, is closed with the current scope. If there is no
 * scope, it is closed when the last connection ends, and opened again for the next. Without `Task.layer`, a server that has
 * tasks keeps them in memory, and serves only the client of `Testing`.
 *
 * @example
 * ```ts
 * import { Effect } from "effect"
 * import { Server, Tool } from "sluice-mcp"
 *
 * const serve = Effect.fn(function* (transport: Server.Transport) {
 *   const server = yield* Server.make({ name: "greeter", items: [Tool.make("hello", { execute: () => "Hello!" })] })
 *   yield* server.serve(transport)
 * })
 * ```
 */
export const make = <I extends Item<unknown> = never, R = never>(
  options: Options<I, R>
): Effect.Effect<Service, SetupError, Exclude<Requirements<I, R>, TaskLayer>> =>
  Effect.gen(function* () {
    nodeStdio?.noteStart()
    const core: ServerCore = yield* assemble(options, serverFeatureTypes, () => services)
    const done = yield* Deferred.make<void>()
    const finish = Effect.asVoid(Deferred.succeed(done, undefined))
    const server: Service = {
      config: core.config,
      stats: Effect.sync(() => ({ ...core.monitor.counts })),
      registry: core.catalog.registry,
      serve: <E, R1, E2, R2>(transport: Transport<E, R1, E2, R2>) =>
        Effect.andThen(
          Effect.orDie(admitClients(core)),
          core.whileServing(pipeline<E | E2, R1 | R2>(core, transport))
        ).pipe(Effect.asVoid, Effect.ensuring(finish)),
      done: Deferred.await(done),
      core,
      finish,
      services: () => services
    }
    const services = Context.add(Context.make(Server, server), Registry, server.registry)
    yield* core
      .openExtensions(extensionsFor(options, { audit: audit(nodeStdio?.claimStderr), paging, toolSearch }))
      .pipe(
        Effect.andThen(Effect.forEach(options.items ?? [], (item) => core.catalog.add(item), { discard: true })),
        Effect.onError((cause) => Scope.close(core.catalog.settings.lifetime.scope, Exit.failCause(cause)))
      )
    return server
  })

/**
 * Makes a layer that serves on the process's stdin and stdout. Anything else that is written to stdout is redirected to
 * stderr. Start the layer with `Server.launch`.
 *
 * @example
 * ```ts
 * import * as NodeRuntime from "@effect/platform-node/NodeRuntime"
 * import { Server, Tool } from "sluice-mcp"
 *
 * const hello = Tool.make("hello", { execute: () => "Hello!" })
 *
 * Server.runStdio({ name: "greeter", items: [hello] }).pipe(Server.launch, NodeRuntime.runMain)
 * ```
 */
export const runStdio = <I extends Item<unknown> = never, R = never>(
  options: Options<I, R> & {
    /**
     * What happens at the end of stdin. `"exit"`, the default, ends the application, and `"continue"` leaves it
     * running.
     */
    readonly onEnd?: "exit" | "continue" | undefined
  }
): Layer.Layer<Server | Registry, SetupError, Requirements<I, R>> => {
  nodeStdio?.expectStart("Server.runStdio")
  return Layer.effectContext(
    Effect.gen(function* () {
      if (nodeStdio === undefined) {
        const problem = "needs Node's modules; use Http.toWebHandler here"
        return yield* new InvalidConfig({ field: "Server.runStdio", problem })
      }
      const { claimStdout, endApplication, Ended, isHangUp, stdin } = nodeStdio
      const builder = yield* Effect.fiber
      const stdout = claimStdout()
      const launched = (yield* Ended) !== undefined
      // Under `launch`, or after a failure, the claim stays: finalizers and a crash report are not for the host to parse.
      yield* Effect.addFinalizer((exit) =>
        launched || Exit.hasFails(exit) || Exit.hasDies(exit) ? Effect.void : Effect.sync(() => stdout.release())
      )
      const server = yield* make(forOneClient(options))
      yield* admitClients(server.core)
      yield* warnOfIgnored("Server.runStdio", options)
      const ended = (exit: Exit.Exit<void>): Effect.Effect<void> =>
        options.onEnd === "continue" || (Exit.isFailure(exit) && Cause.hasInterruptsOnly(exit.cause))
          ? Effect.ignoreCause(exit, { log: Exit.hasDies(exit) })
          : endApplication(builder, exit)
      yield* server.serve({ input: stdin, output: stdout.output }).pipe(
        Effect.catchIf(isHangUp, () => Effect.void),
        Effect.orDie,
        Effect.onExit(ended),
        Effect.forkScoped
      )
      return server.services()
    })
  ) as Layer.Layer<Server | Registry, SetupError, Requirements<I, R>>
}

/**
 * Builds an application's layer, waits until its stdio server is done, and runs its finalizers, however its layers are
 * merged. If something else still keeps the process alive, the process is ended a second later. An application with no
 * stdio server runs until it is interrupted.
 *
 * @example
 * ```ts
 * import * as NodeRuntime from "@effect/platform-node/NodeRuntime"
 * import { Server } from "sluice-mcp"
 *
 * NodeRuntime.runMain(Server.launch(Server.runStdio({ name: "notes" })))
 * ```
 */
export const launch: <A, E, R>(layer: Layer.Layer<A, E, R>) => Effect.Effect<void, E, R> = (layer) =>
  (nodeStdio?.launch ?? Layer.launch)(layer)
