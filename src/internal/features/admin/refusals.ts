/** The latest refusals, without secrets or arguments. */
import type { WireError } from "../../../Errors.ts"
import { cut } from "../../base/json.ts"
import type { Circumstances } from "../../dispatch/contract.ts"
import type { RefusalWatcher } from "../../server/refusals.ts"

export const maxRefusals = 20
const maxLength = 200

/** The message of any other error may repeat an argument or a header. That of a warning is in the log as well. */
const withReason: ReadonlySet<WireError["_tag"]> = new Set([
  "ArgumentLimit",
  "InputLimit",
  "InsufficientScope",
  "Internal",
  "MethodNotFound",
  "MissingClientCapability",
  "NodeLost",
  "OutputLimit",
  "Overloaded",
  "Preempted",
  "RateLimited",
  "ServerFault",
  "TimedOut",
  "TokenRefused"
])

export interface Refused {
  /** Of the latest one, in ISO 8601. */
  readonly time: string
  readonly count: number
  /** The error's tag, or `Denied` for an item that the caller may not use. */
  readonly error: string
  /** The method, with the name of a registered tool or prompt. */
  readonly request: string | undefined
  readonly caller: string | undefined
  readonly reason: string | undefined
}

export class LatestRefusals implements RefusalWatcher {
  /** Oldest first. Those that are alike are one, so that a flood of them does not push out the rest. */
  readonly #kinds = new Map<string, Omit<Refused, "time"> & { readonly at: number }>()

  /** Newest first. */
  get all(): ReadonlyArray<Refused> {
    return [...this.#kinds.values()].reverse().map(({ at, ...rest }) => ({ time: new Date(at).toISOString(), ...rest }))
  }

  refused(given: WireError, { subject, warn, caller: sender, isDenied }: Circumstances = {}): void {
    // An upstream's errors are counted with it. And every client begins with no token.
    if (given._tag === "ForwardedError" || warn === false) return
    const [request, caller, reason] = [
      subject,
      sender,
      warn || withReason.has(given._tag) ? given.message : undefined
    ].map((text) => text && cut(text, maxLength))
    const error = isDenied ? "Denied" : given._tag
    const kind = `${error}\n${request}\n${caller}\n${given._tag === "TokenRefused" ? reason : ""}`
    const count = (this.#kinds.get(kind)?.count ?? 0) + 1
    this.#kinds.delete(kind)
    this.#kinds.set(kind, { at: Date.now(), count, error, request, caller, reason })
    if (this.#kinds.size > maxRefusals) this.#kinds.delete(this.#kinds.keys().next().value!)
  }
}
