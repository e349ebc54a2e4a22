/** What `list`, `call`, `read` and `prompt` share: they connect to one server, print something, and exit. */
import { statSync } from "node:fs"
import * as NodeRuntime from "@effect/platform-node/NodeRuntime"
import * as Cause from "effect/Cause"
import * as Data from "effect/Data"
import * as Effect from "effect/Effect"
import * as Exit from "effect/Exit"
import type { Scope } from "effect/Scope"
import { cut, type JsonObject, objectOrEmpty, quote } from "../base/json.ts"
import { connect, type Connected, type ConnectOptions } from "../client/connect.ts"
import type { ClientError } from "../client/errors.ts"
import { listOf } from "../client/negotiate.ts"
import type { Handlers, ListKind } from "../client/session.ts"
import type { Target } from "../client/target.ts"
import { spawn } from "../client/child/child.ts"
import { fail, type FlagTable, helpFlag, type Parsed } from "./flags.ts"
import { boundStderr, exit, isHangUp } from "../transport/stdio/stdio.ts"
import { identity } from "./identity.ts"
import { withoutRepeats } from "./restarts.ts"
import { secondsOf, signingIn, targetFlags, targetOf } from "./target.ts"
import { line, say, textOf } from "./terminal.ts"
import { mirrorsIn } from "../protocol/headers.ts"

/** The user's mistake, which ends the command with 2. */
export class Mistaken extends Data.TaggedError("Mistaken")<{ readonly message: string }> {}

export const visitFlags = {
  ...targetFlags,
  timeout: { type: "string", help: ["--timeout SECONDS", "give up after this long (default: never)"] },
  ...helpFlag
} as const satisfies FlagTable

export const targetHelp = "TARGET is a module, --url URL, or -- COMMAND [ARGUMENT...]."

export interface Visit {
  readonly target: Target
  /** The words that did not name the target. */
  readonly words: ReadonlyArray<string>
  readonly seconds: number
  readonly authorize?: ConnectOptions["authorize"]
}

/** A module is the user's own, so it gets the whole environment, as it does when it is served. */
const moduleTarget = (path: string): Target => ({
  command: process.execPath,
  args: [...process.execArgv, process.argv[1]!, "--", path],
  env: process.env as Record<string, string>
})

/** Throws an error whose message is fit to print. */
export const visitOf = (parsed: Parsed<typeof visitFlags>): Visit => {
  const { words, values } = parsed
  const seconds = secondsOf(values.timeout ?? "Infinity")
  const target = targetOf(parsed)
  if (target !== undefined) return { target, words, seconds, authorize: signingIn(target, values) }
  const path = words.at(-1)
  if (path === undefined || !statSync(path, { throwIfNoEntry: false })?.isFile()) {
    const why = path === undefined ? "" : `There is no file ${quote(path)}. `
    throw new Error(`${why}End with a module, --url URL or -- COMMAND`)
  }
  return { target: moduleTarget(path), words: words.slice(0, -1), seconds }
}

/** Leaves out each tool whose `x-mcp-header` is invalid, as the specification says, and says so. */
export const itemsOf = (
  connected: Connected,
  kind: ListKind,
  handlers?: Handlers
): Effect.Effect<ReadonlyArray<JsonObject>, ClientError> =>
  Effect.map(listOf(connected, kind, handlers), ({ items }) =>
    items.filter(({ name, inputSchema }) => {
      const mirrors = kind === "tools" ? mirrorsIn(objectOrEmpty(inputSchema)) : []
      if (typeof mirrors === "string")
        say(`The tool ${quote(textOf(name))} is left out: its inputSchema ${cut(mirrors, 256)}`)
      return typeof mirrors !== "string"
    })
  )

export interface Printout {
  /** A string is already fit for a terminal, and gets a line feed. Bytes are written as they are. */
  readonly text: string | Uint8Array
  readonly code: number
}

/** Runs `work` as the whole of a command, and prints what it gives. */
export const printing = (name: string, seconds: number, work: Effect.Effect<Printout, unknown, Scope>): void => {
  boundStderr()
  const print = ({ text, code }: Printout): Effect.Effect<number> =>
    Effect.callback((resume) => {
      // A reader such as `head` may leave early. A full disk is a failure.
      process.stdout.on("error", () => {})
      process.stdout.write(typeof text === "string" && text !== "" ? `${text}\n` : text, (error) =>
        resume(error && !isHangUp(error) ? Effect.die(error) : Effect.succeed(code))
      )
    })
  const late = Effect.fail(new Error(`The server did not answer within ${seconds} s`))
  const program = work.pipe(
    Effect.timeoutOrElse({ duration: seconds * 1000, orElse: () => late }),
    Effect.flatMap(print),
    Effect.scoped
  )
  NodeRuntime.runMain(program, {
    disableErrorReporting: true,
    teardown: (end) => {
      if (Exit.isSuccess(end)) return exit(end.value as number)
      if (Cause.hasInterruptsOnly(end.cause)) return exit(130)
      const error = Cause.squash(end.cause) as Error & { readonly code?: unknown }
      const code = typeof error.code === "number" ? ` (error ${error.code})` : ""
      fail(name, `${line(cut(error.message, 8192))}${code}`, error instanceof Mistaken ? 2 : 1)
    }
  })
}

export const visit = (
  name: string,
  { target, seconds, authorize }: Visit,
  use: (connected: Connected) => Effect.Effect<Printout, ClientError | Mistaken>,
  options: Partial<ConnectOptions> = {}
): void => {
  const connecting = connect(target, {
    spawn: withoutRepeats(spawn),
    clientInfo: identity,
    capabilities: {},
    onNotification: () => {},
    onStderr: say,
    authorize,
    ...options
  })
  printing(name, seconds, Effect.flatMap(connecting, use))
}
