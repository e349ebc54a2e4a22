/** What is logged about one upstream. Its text stays on one line, and a flood of it does not become a flood of lines. */
import * as Context from "effect/Context"
import * as Effect from "effect/Effect"
import * as References from "effect/References"
import { cut, oneLine } from "../../base/json.ts"
import { masked } from "../../base/secrets.ts"
import type { ServerCore } from "../../server/core.ts"

export const maxLinesPerSecond = 100
const maxLineLength = 2048
const foldMillis = 10_000

export class UpstreamLog {
  /** Each gives the secrets of the target, or the tokens of one instance. An upstream may print its own. */
  readonly secrets: Set<() => ReadonlyArray<string>> = new Set()
  /** Hears of what keeps the upstream from being served. */
  onError: ((text: string) => void) | undefined
  readonly #name: string
  readonly #run: (log: Effect.Effect<void>) => void
  readonly #folds = new Map<string, { readonly until: number; skipped: number }>()
  #secondEnds = 0
  #lines = 0

  constructor({ services }: ServerCore, name: string) {
    this.#name = oneLine(JSON.stringify(name))
    this.#run = Effect.runForkWith(Context.add(services, References.LogToStderr, true))
  }

  /** What the upstream itself has said. `text` is not built for a line that is dropped. */
  said(text: () => string): void {
    const now = performance.now()
    if (now >= this.#secondEnds) {
      this.#secondEnds = now + 1000
      this.#lines = 0
    }
    if (++this.#lines <= maxLinesPerSecond) this.#run(Effect.logInfo(this.#line(text())))
    else if (this.#lines === maxLinesPerSecond + 1)
      this.warn(`says over ${maxLinesPerSecond} lines a second; some are dropped`)
  }

  warn(text: string): void {
    this.#run(Effect.logWarning(this.#line(text)))
  }

  error(text: string): void {
    this.onError?.(text)
    this.#run(Effect.logError(this.#line(text)))
  }

  /** A warning that clients can cause at will. Each `kind`, of which there are few, is logged once in a while. */
  fold(kind: string, text: string): void {
    const [last, now] = [this.#folds.get(kind), performance.now()]
    if (last !== undefined && now < last.until) {
      last.skipped++
      return
    }
    this.#folds.set(kind, { until: now + foldMillis, skipped: 0 })
    this.warn(last?.skipped ? `${text} (and ${last.skipped} more since the last such line)` : text)
  }

  masked(text: string): string {
    return [...this.secrets].reduce((shown, tokens) => masked(shown, tokens()), text)
  }

  #line(text: string): string {
    return `The upstream ${this.#name} ${oneLine(cut(this.masked(cut(text, 8 * maxLineLength)), maxLineLength))}`
  }
}
