/**
 * The memory that a running call's request takes once it is parsed, and the budget for calls that take much. Text costs
 * twice its size and nested objects fifty times, so a request is judged by its punctuation and not by its length.
 */
import { KiB } from "../base/bounds.ts"
import type { Frame } from "../protocol/messages.ts"
import { type Applicant, Gate, portionOf } from "./gate.ts"

/** A string takes two bytes for each unit as soon as one of its characters is outside Latin-1. */
const textFactor = 2
/** The most that a parsed copy takes for each byte of JSON. V8 gives the seven bytes of `{"34":…}` 352. */
const copyFactor = 51.5
/** A running call holds its text, and may hold both a parsed and a decoded copy. */
export const worstFactor: number = textFactor + 2 * copyFactor

/**
 * The most that V8 allocates on account of each mark, besides the characters of strings. A member of an object has a comma
 * or a brace as well as its colon. `bench/workloads/memory-parsed.ts` measures the shapes that these come from.
 */
const markBytes = { brace: 200, bracket: 88, colon: 184, comma: 32 } as const
const escapedAscii = /\\u00[2-7]/g

/** What a running call may take without drawing on a budget: as much as the costliest 4 KiB, and more for a longer text. */
const shortBytes = 4 * KiB
const freeFactor = 8
const allowanceFor = (bytes: number): number => (worstFactor - freeFactor) * shortBytes + freeFactor * bytes

/** The size of a peer's budget, for each byte of the requests that its slots can hold. */
export const budgetFactor = 14

const countIn = (text: string, mark: string): number => {
  let count = 0
  for (let at = text.indexOf(mark); at !== -1; at = text.indexOf(mark, at + 1)) count++
  return count
}

/**
 * An upper estimate of one parsed copy. Marks inside strings count too, as do escapes that could spell one, since repair
 * parses an argument that was sent as JSON text.
 */
export const parsedBytes = ({ text, bytes }: Frame): number => {
  const escapes = text.includes("\\u00") ? (text.match(escapedAscii)?.length ?? 0) : 0
  const brackets = countIn(text, "[")
  const colons = countIn(text, ":")
  // With no array, each comma that matters has a colon. That spares most prose the slowest count.
  const commas = brackets + escapes === 0 ? colons : countIn(text, ",")
  const marks =
    markBytes.brace * (countIn(text, "{") + escapes) +
    markBytes.bracket * brackets +
    markBytes.colon * colons +
    markBytes.comma * commas
  return Math.min(textFactor * text.length + marks, copyFactor * bytes)
}

/** What a call draws on the budgets while it runs. It is 0 for most, and a short frame is not even looked at. */
export const surchargeOf = (frame: Frame): number =>
  frame.bytes <= shortBytes
    ? 0
    : Math.max(0, textFactor * frame.bytes + 2 * parsedBytes(frame) - allowanceFor(frame.bytes))

/** Lets calls through up to a sum of surcharges. When it is empty, it takes any one. */
export class CostlyCalls extends Gate {
  readonly #maxBytes: number
  #bytes = 0

  constructor(maxBytes: number) {
    super()
    this.#maxBytes = maxBytes
  }

  hasRoom({ surcharge }: Applicant): boolean {
    return this.#bytes === 0 || this.#bytes + surcharge <= this.#maxBytes
  }

  override take({ surcharge }: Applicant): void {
    this.#bytes += surcharge
  }

  override release({ surcharge }: Applicant): void {
    this.#bytes -= surcharge
  }

  override portion(): Gate {
    return this.withBound(portionOf(this.#maxBytes))
  }

  protected withBound(maxBytes: number): Gate {
    return new CostlyCalls(maxBytes)
  }

  /** Whether these calls hold more than half of it. One call alone never counts as that. */
  isMostlyHeldBy(calls: ReadonlyArray<Applicant>): boolean {
    return calls.length > 1 && calls.reduce((sum, call) => sum + call.surcharge, 0) > this.#maxBytes / 2
  }
}
