/** The bound on what a handler produces. */
import * as Effect from "effect/Effect"
import { OutputLimit } from "../../Errors.ts"
import type { Result } from "../protocol/messages.ts"
import { ServerFault } from "../base/errors.ts"
import { reject } from "./failure.ts"

/** What had been done by the time that a result proved too long. A model that is not told would do it again. */
export type Doer = "tool" | "request"

/** A server's limits, or a call. Only a call has a `name`, and its item can have limits of its own. */
interface Bounded {
  readonly maxOutputBytes: number
  readonly name?: string
}

const advice = "Do not repeat a change that it made; to get data, ask for less"

export class ResultDropped extends OutputLimit {
  readonly #bytes: number
  readonly #doer: Doer | undefined
  readonly #ofItem: boolean

  constructor(limit: OutputLimit["limit"], value: number, bytes: number, doer?: Doer, ofItem = false) {
    super({ limit, value })
    this.#bytes = bytes
    this.#doer = doer
    this.#ofItem = ofItem
  }

  override get message(): string {
    if (this.#doer === undefined) return super.message
    const fact = `The ${this.#doer} did run, but its result exceeds ${this.limit} (${this.value}) and was not sent`
    return `${fact}. ${advice}`
  }

  /** For the server's author. */
  detail(howToRaise: (limit: string) => string): string {
    const how = howToRaise(this.limit)
    const where = how.startsWith("--") ? "" : ` as the ${this.#ofItem ? "item" : "server"}'s limits`
    const mend = `return less, or raise it with ${how}${where}`
    return `a result of ${this.#bytes} bytes exceeds limits.${this.limit} (${this.value}); ${mend}`
  }
}

/** It must not read as an invitation to try again, as a refusal before the start does. */
export const noRoomForResult = (method: string): ServerFault => {
  const fact = `The ${method === "tools/call" ? "tool" : "request"} did run, but its result found no room in limits.memory`
  return new ServerFault({ message: `${fact}. ${advice}` })
}

export const tooLong = (bytes: number, limits: Bounded, doer?: Doer): Effect.Effect<never, OutputLimit> =>
  reject(new ResultDropped("maxOutputBytes", limits.maxOutputBytes, bytes, doer, limits.name !== undefined))

export const withinOutputLimit = (result: Result, limits: Bounded, doer?: Doer): Effect.Effect<Result, OutputLimit> =>
  result.bytes > limits.maxOutputBytes ? tooLong(result.bytes, limits, doer) : Effect.succeed(result)
