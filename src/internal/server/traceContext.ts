/** The W3C trace context in a request's `_meta`. */
import * as Context from "effect/Context"
import type { Headers } from "effect/http/Headers"
import * as HttpTraceContext from "effect/http/HttpTraceContext"
import * as Option from "effect/Option"
import * as Tracer from "effect/Tracer"
import type { JsonObject } from "../base/json.ts"
import { detach } from "../base/platform.ts"

/** What W3C Trace Context asks a receiver to keep at least. */
const maxStateLength = 512
const maxStateMembers = 32
const stateMember = /^[a-z\d][a-z\d_*/@-]{0,255}=[ -+\--<>-~]{1,256}$/

const keyOf = (member: string): string => member.slice(0, member.indexOf("="))

/** OpenTelemetry's `TraceState` interface, whose package this library does not depend on. */
class TraceState {
  readonly #members: ReadonlyArray<string>

  constructor(members: ReadonlyArray<string>) {
    this.#members = members
  }

  get(key: string): string | undefined {
    return this.#members.find((member) => keyOf(member) === key)?.slice(key.length + 1)
  }

  set(key: string, value: string): TraceState {
    return new TraceState([`${key}=${value}`, ...this.unset(key).#members].slice(0, maxStateMembers))
  }

  unset(key: string): TraceState {
    return new TraceState(this.#members.filter((member) => keyOf(member) !== key))
  }

  serialize(): string {
    return this.#members.join(",")
  }
}

/** The annotation from which `@effect/opentelemetry` takes a parent's state. Services are matched by this key. */
const OtelTraceState = Context.Service<TraceState>("@effect/opentelemetry/Tracer/OtelTraceState")

/** The valid members among those that end within the bound. Of two with one key, the first is the newer. */
const stateIn = (text: string): TraceState | undefined => {
  const end = text.length <= maxStateLength ? text.length : Math.max(0, text.lastIndexOf(",", maxStateLength))
  const members = detach(text.slice(0, end))
    .split(",")
    .map((member) => member.trim())
    .filter((member) => stateMember.test(member))
    .filter((member, at, all) => all.findIndex((other) => keyOf(other) === keyOf(member)) === at)
  return members.length === 0 ? undefined : new TraceState(members.slice(0, maxStateMembers))
}

/** The client's span. A `tracestate` means nothing without a valid `traceparent`. */
export const remoteParentIn = ({ traceparent, tracestate }: JsonObject): Tracer.ExternalSpan | undefined => {
  if (typeof traceparent !== "string") return undefined
  const parent = Option.getOrUndefined(HttpTraceContext.w3c({ traceparent } as unknown as Headers))
  const state = typeof tracestate === "string" ? stateIn(tracestate) : undefined
  if (parent === undefined || state === undefined) return parent
  return Tracer.externalSpan({ ...parent, annotations: Context.make(OtelTraceState, state) })
}

/** The `tracestate` that came with a remote parent. */
export const traceStateOf = (parent: Tracer.ExternalSpan): string | undefined =>
  Context.getOrUndefined(parent.annotations, OtelTraceState)?.serialize()
