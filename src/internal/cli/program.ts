/** Runs a server as the whole of a process. */
import * as Cause from "effect/Cause"
import * as Context from "effect/Context"
import * as Effect from "effect/Effect"
import * as Exit from "effect/Exit"
import * as Layer from "effect/Layer"
import * as References from "effect/References"
import * as Runtime from "effect/Runtime"
import * as Errors from "../../Errors.ts"
import type * as Http from "../../Http.ts"
import * as Server from "../../Server.ts"
import { logCause } from "../dispatch/failure.ts"
import { identityOf, withoutIgnored } from "../server/config.ts"
import { fail, type Flags, print } from "./flags.ts"
import { identity } from "./identity.ts"
import type { Access } from "./access.ts"
import { boundStderr, claimStdout, exit } from "../transport/stdio/stdio.ts"

export type ProgramOptions = Http.Options & Http.Address

interface Extras {
  /** What to call the program in its messages if the server has no name. The default is the command's own. */
  readonly program?: string
  /** Adds to the line that announces an HTTP server. */
  readonly hint?: ((url: string, needsKey: boolean) => string) | undefined
  /** For a command that has flags for access. Without it, only `--no-auth` and the environment count. */
  readonly access?: Access
  /** Is built once the server is serving. */
  readonly beside?: Layer.Layer<never, never, Server.Server>
}

export const nameOf = ({ name }: Pick<ProgramOptions, "name">, program: string): string =>
  String(name ?? "").trim() || program

const say = (text: string): Effect.Effect<void> => Effect.sync(() => void process.stderr.write(`${text}\n`))

type Running = Layer.Layer<Server.Server, unknown>

const overStdio = (name: string, options: ProgramOptions): Running => {
  const waiting = `${name} is waiting for MCP messages on stdin, one JSON object on each line.
A host such as Claude Desktop starts it this way. Press Ctrl-D to stop, or see --help to serve over HTTP.`
  return Layer.tap(Server.runStdio(withoutIgnored("Server.runStdio", options)), () =>
    process.stdin.isTTY ? say(waiting) : Effect.void
  )
}

const withAccess = (
  options: ProgramOptions,
  flags: Flags,
  access: Access | undefined
): Effect.Effect<ProgramOptions, Errors.InvalidConfig> =>
  Effect.tryPromise({
    try: async () => (access ?? (await import("./access.ts")).accessOf({}, flags))(options),
    catch: (error) => new Errors.InvalidConfig({ field: "Access over HTTP:", problem: (error as Error).message })
  })

/** HTTP is loaded only here, so that a stdio server starts without it. */
const overHttp = (name: string, given: ProgramOptions, flags: Flags, { hint, access }: Extras): Running =>
  Layer.unwrap(
    Effect.flatMap(withAccess(given, flags, access), (options) =>
      Effect.promise(async () => {
        const [{ run }, { HttpServer, formatAddress }] = await Promise.all([
          import("../../Http.ts"),
          import("effect/http/HttpServer")
        ])
        const sse = flags.transport === "sse" || options.sse !== false
        const announce = HttpServer.use(({ address }) => {
          const root = formatAddress(address)
          const url = `${root}${options.path ?? "/mcp"}`
          const lines = [
            `${name} is listening on ${url}${sse ? ` and ${root}/sse` : ""}`,
            hint?.(url, options.auth?.kind === "apiKeys")
          ]
          return say(lines.filter((line) => line !== undefined).join("\n"))
        })
        boundStderr()
        return Layer.provideMerge(
          Layer.effectDiscard(announce),
          run({ ...withoutIgnored("Http.run", options), ...flags.address, sse })
        )
      })
    )
  )

/** The context of the log, which is the application's once its services are built. */
let logContext: Context.Context<never> | undefined

let loadError: unknown

/** Node 20 reports what a CommonJS import throws as an unhandled rejection too, and once is enough. */
export const rejectOnce = (error: unknown): never => {
  throw (loadError = error)
}

/**
 * From now on, a promise that is rejected with no handler is logged. By default it would end the process, and with it
 * every other caller's work.
 */
export const logRejections = (): void => {
  if (logContext !== undefined) return
  logContext = Context.make(References.LogToStderr, true)
  process.on("unhandledRejection", (reason) => {
    if (reason !== undefined && reason === loadError) return
    const entry = logCause("A promise was rejected with no handler, and the server goes on", Cause.die(reason))
    Effect.runForkWith(logContext!)(entry)
  })
}

const adoptLog = Layer.effectDiscard(Effect.map(Effect.context(), (context) => (logContext = context)))

/** Bad options, and a violation that closes. Their messages say it all, and a stack would only bury them. */
const explained = [
  Errors.InvalidConfig,
  Errors.InvalidToolName,
  Errors.InvalidToolSchema,
  Errors.DuplicateTool,
  Errors.InputLimit,
  Errors.InputEnvelope,
  Errors.BatchUnsupported
]

/**
 * Runs a program until it ends or a signal interrupts it. `NodeRuntime.runMain` would too, but a stdio server needs
 * nothing else from the two packages that it takes to load.
 */
const runMain = Runtime.makeRunMain(({ fiber, teardown }) => {
  const interrupt = (): void => fiber.interruptUnsafe(fiber.id)
  process.on("SIGINT", interrupt).on("SIGTERM", interrupt)
  fiber.addObserver((end) => {
    process.off("SIGINT", interrupt).off("SIGTERM", interrupt)
    teardown(end, exit)
  })
})

export const serve = (
  given: ProgramOptions,
  services: Layer.Layer<never, unknown> | undefined,
  flags: Flags,
  extras: Extras = {}
): void => {
  const { memory } = flags
  const options = memory === undefined ? given : { ...given, limits: { ...given.limits, memory } }
  const name = nameOf(options, extras.program ?? identity.name)
  if (flags.version) return print(identityOf(options).version)
  logRejections()
  // Services are built first, and must not write to stdout either.
  if (flags.transport === "stdio") claimStdout()
  const server = flags.transport === "stdio" ? overStdio(name, options) : overHttp(name, options, flags, extras)
  // Provided twice, so that the flag holds for the services too, and wins over a level that they set.
  const level = flags.logLevel ? Layer.succeed(References.MinimumLogLevel, flags.logLevel) : Layer.empty
  const application = (extras.beside ?? Layer.empty).pipe(
    Layer.provide(server),
    Layer.provide(adoptLog),
    Layer.provide(level),
    Layer.provide(services ?? Layer.empty),
    Layer.provide(level)
  )
  runMain(Server.launch(application), {
    disableErrorReporting: true,
    teardown: (end) => {
      // A signal is how a server is meant to be stopped.
      if (Exit.isSuccess(end) || Cause.hasInterruptsOnly(end.cause)) return exit(0)
      const error = Cause.squash(end.cause)
      if (explained.some((kind) => error instanceof kind)) return fail(name, (error as Error).message, 1)
      process.stderr.write(`${name}: ${Cause.pretty(end.cause)}\n`)
      exit(1)
    }
  })
}
