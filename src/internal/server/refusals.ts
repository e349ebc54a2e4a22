/** The log of what a server refuses. A flood of refusals must not become a flood of lines. */
import * as Context from "effect/Context"
import * as Effect from "effect/Effect"
import * as LogLevel from "effect/LogLevel"
import * as References from "effect/References"
import type { WireError } from "../../Errors.ts"
import { cut, oneLine } from "../base/json.ts"
import { HowToRaise } from "../base/options.ts"
import { inBackground, later } from "../base/platform.ts"
import type { Circumstances } from "../dispatch/contract.ts"
import { ResultDropped } from "../dispatch/output.ts"

const foldMillis = 1000

/** The refusals that the server's author may have to do something about. The others are a client's own mistakes. */
const noteworthy: ReadonlySet<WireError["_tag"]> = new Set([
  "OutputLimit",
  "Unauthorized",
  "TokenRefused",
  "InsufficientScope",
  "Overloaded",
  "Preempted"
])

export interface RefusalWatcher {
  refused(error: WireError, circumstances: Circumstances | undefined): void
}

export class RefusalLog {
  readonly #run: (log: Effect.Effect<void>) => void
  readonly #debugging: boolean
  readonly #howToRaise: (limit: string) => string
  /** The kinds that were logged within the last second, with what has been held back since. */
  readonly #recent = new Map<string, { count: number; latest: string }>()

  constructor(context: Context.Context<never>) {
    this.#run = Effect.runForkWith(Context.add(context, References.LogToStderr, true))
    this.#howToRaise = Context.get(context, HowToRaise)
    this.#debugging = LogLevel.isLessThanOrEqualTo(Context.get(context, References.MinimumLogLevel), "Debug")
  }

  refused(error: WireError, circumstances: Circumstances = {}): void {
    const { subject = "a request", warn = noteworthy.has(error._tag), kind = error._tag } = circumstances
    // The cause of an internal error has a line of its own, and another server's text is not for this log.
    if (error._tag === "Internal" || error._tag === "ForwardedError" || !(warn || this.#debugging)) return
    const reason = oneLine(
      cut(error instanceof ResultDropped ? error.detail(this.#howToRaise) : error.message, 512)
    ).replace(/^Overloaded: /, "")
    const line = `Refused ${subject} with ${error._tag}: ${reason}`
    if (warn) this.warn(line, error._tag === "Overloaded" || error._tag === "Preempted" ? error.reason : kind)
    else this.#run(Effect.logDebug(line))
  }

  /** Logs at once, and then at most once a second for each `kind`, which must not hold a peer's text. */
  warn(line: string, kind: string = line): void {
    const held = this.#recent.get(kind)
    if (held !== undefined) return void Object.assign(held, { count: held.count + 1, latest: line })
    const since = { count: 0, latest: line }
    this.#recent.set(kind, since)
    this.#run(Effect.logWarning(line))
    const timer = later(() => {
      this.#recent.delete(kind)
      if (since.count === 1) this.warn(since.latest, kind)
      else if (since.count > 1) this.warn(`${since.latest} (and ${since.count - 1} more like it)`, kind)
    }, foldMillis)
    inBackground(timer)
  }
}
