/** The W3C trace context that comes in a request's `_meta`, and goes on to upstreams and APIs. */
import * as Context from "effect/Context"
import * as Fiber from "effect/Fiber"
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

/** A span costs more than the rest of a small call, so there is none unless someone could see it. */
export const isTraced = (services: Context.Context<never>): boolean =>
  Context.get(services, Tracer.Tracer) !== Tracer.nativeTracer

/**
 * The trace context for a request that is sent on a call's behalf: that of the current span, or with no tracer, the client's own.
 * `meta` is the call's `_meta`. It must run in the call's fiber.
 */
export const onwardTrace = (meta: JsonObject): { traceparent: string; tracestate?: string } | undefined => {
  const fiber = Fiber.getCurrent()
  const remote = remoteParentIn(meta)
  const span = (fiber && isTraced(fiber.context) && fiber.cache.tracerEnabled && fiber.cache.span) || remote
  if (span === undefined) return undefined
  const traceparent = `00-${span.traceId}-${span.spanId}-${span.sampled ? "01" : "00"}`
  const tracestate = remote && traceStateOf(remote)
  return tracestate === undefined ? { traceparent } : { traceparent, tracestate }
}
