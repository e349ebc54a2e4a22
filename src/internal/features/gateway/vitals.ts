/** How one upstream is doing, over all of its instances. */
import * as Effect from "effect/Effect"
import * as Fiber from "effect/Fiber"
import { cut, oneLine } from "../../base/json.ts"
import { redactorOf } from "../../base/redact.ts"
import { mask, maskUrls } from "../../base/secrets.ts"
import type { Connected } from "../../client/connect.ts"
import type { ClientError } from "../../client/errors.ts"
import type { Target } from "../../client/target.ts"
import { isStateless } from "../../protocol/revision.ts"
import type { Collections } from "../../server/catalog/collection.ts"
import type { Entry } from "../../server/catalog/entry.ts"
import { CallTally, type Condition, type LastError, type Upstream, type UpstreamState } from "../../server/upstreams.ts"
import type { UpstreamLog } from "./log.ts"
import { secretsOf, spellingsOf, valuesIn } from "./secrets.ts"
import type { Settings } from "./settings.ts"
import type { Values } from "./target.ts"

/** For how long an answer shows that a URL is up. */
const freshMillis = 5000
const probeMillis = 10_000
const maxStderrLines = 5
const maxLineLength = 400

/** A stack and the version of Node follow the line that says why, and would push it out. */
const noise = /^\s+at |^Node\.js v\d|^[^\p{L}\d]*$/u

/** Keeps the last lines of a process's stderr that may say why it has ended. */
export const keepLine = (lines: Array<string>, line: string): void => {
  if (!noise.test(line) && !lines.includes(line) && lines.push(line) > maxStderrLines) lines.shift()
}

/** A page hides more than the log: every value too, unless it is as short as `1`, which occurs by chance. */
const hiddenIn = (target: Target, values: Values | undefined): Array<string> => {
  const query = "url" in target ? [...new URL(target.url).searchParams] : []
  const all = [...valuesIn(target, values), ...query].flatMap(([, value]) => spellingsOf(value))
  return [...secretsOf(target, values, 1), ...all.filter(({ length }) => length >= 4)]
}

/** What the vitals need of an instance. */
interface Part {
  readonly link: { readonly state: UpstreamState; readonly live: Connected | undefined }
  readonly shelf: (Pick<Collections, "tools"> & { readonly placeholders: ReadonlySet<Entry> }) | undefined
}

const servedOn = ({ tools, placeholders }: NonNullable<Part["shelf"]>): number =>
  tools.size - [...placeholders].filter((entry) => tools.get(entry.key) === entry).length

export class Vitals implements Upstream {
  readonly name: string
  readonly kind: Upstream["kind"]
  readonly isOnDemand: boolean
  readonly calls: CallTally = new CallTally()
  restarts = 0
  readonly #target: Target
  readonly #log: UpstreamLog
  readonly #parts: () => ReadonlyArray<Part>
  /** It is worded only when it is read, since a client can make calls fail at will. */
  #lastError: (() => LastError) | undefined
  /** A connection to a URL outlives its server, so only a request can tell that the server has gone. */
  #isLost = false
  #freshUntil = 0
  #probe: Fiber.Fiber<void> | undefined

  constructor({ name, target, values }: Settings, log: UpstreamLog, parts: () => ReadonlyArray<Part>) {
    this.name = name
    this.kind = "url" in target ? "url" : "server" in target ? "server" : "command"
    this.isOnDemand = values !== undefined
    this.#target = target
    this.#log = log
    this.#parts = parts
  }

  condition(): Condition {
    const parts = this.#parts()
    const states = parts.map(({ link: { state } }) => (state === "up" && this.#isLost ? "down" : state))
    const count = (state: UpstreamState): number => states.filter((each) => each === state).length
    const shelves = [...new Set(parts.flatMap(({ shelf }) => shelf ?? []))]
    return {
      state: (["up", "down", "starting"] as const).find((state) => states.includes(state)) ?? "idle",
      tools: Math.max(0, ...shelves.map(servedOn)),
      withheld: Math.max(0, ...shelves.map(({ placeholders }) => placeholders.size)),
      instances: { up: count("up"), down: count("down") },
      restarts: this.restarts,
      lastError: this.#lastError?.()
    }
  }

  check(): Effect.Effect<void> | undefined {
    if (this.kind !== "url") return undefined
    if (this.#probe === undefined && performance.now() >= this.#freshUntil) {
      // The last is one that is no caller's own, if there is such a one.
      const live = this.#parts().findLast(({ link }) => link.state === "up")?.link.live
      if (live === undefined) return undefined
      this.#probe = Effect.runFork(this.#ask(live))
      this.#probe.addObserver(() => (this.#probe = undefined))
    }
    return this.#probe && Effect.asVoid(Fiber.await(this.#probe))
  }

  /** It has connected, or answered a request. Nothing is asked in a user's name until there is a doubt. */
  answered(): void {
    this.#isLost = false
    this.#freshUntil = this.isOnDemand ? Number.POSITIVE_INFINITY : performance.now() + freshMillis
  }

  /** `values` are the headers or variables that a call has given. One request proves nothing, so the next `check` asks again. */
  failed(message: string, values?: Values, stderr: ReadonlyArray<string> = []): void {
    const time = new Date().toISOString()
    const [why, ...lines] = [message, ...stderr].map((text) => this.#log.masked(text))
    let worded: LastError | undefined
    this.#freshUntil = 0
    this.#lastError = () => {
      if (worded !== undefined) return worded
      const redact = redactorOf(hiddenIn(this.#target, values))
      const show = (text: string): string => {
        const start = maskUrls(cut(redact(text), 2048)).replace(/\b(Bearer|Basic) +[\w.~+/=-]{16,}/g, `$1 ${mask}`)
        // Colours are of no use outside a terminal.
        return cut(oneLine(start.replace(/\p{Cc}\[[\d;]*m/gu, "")), maxLineLength)
      }
      return (worded = { time, message: show(why!), stderr: lines.map(show) })
    }
  }

  /** Any answer will do, even an error, unless it says that no request would be served. */
  #ask({ session, connection }: Connected): Effect.Effect<void> {
    const faultIn = (error: ClientError): string | undefined => {
      if (error._tag !== "Disconnected") return undefined
      const { status = 500 } = error
      // The first is about this one request, and the others about one user.
      return status === 429 || (this.isOnDemand && [401, 403].includes(status)) ? undefined : error.message
    }
    return session.round(isStateless(session.revision) ? "server/discover" : "ping", {}).pipe(
      Effect.match({ onSuccess: () => undefined, onFailure: faultIn }),
      Effect.timeoutOrElse({
        duration: probeMillis,
        orElse: () => Effect.succeed(`nothing came in ${probeMillis / 1000} s`)
      }),
      Effect.map((fault) => {
        if (fault === undefined) return this.answered()
        // Its link tells of a connection that has ended.
        if (connection.hasEnded) return
        this.failed(`does not answer: ${fault}`)
        this.#isLost = true
        this.#freshUntil = performance.now() + freshMillis
      })
    )
  }
}
