/** Reads a request's body: a frame, within the frame's bound and the server's budget, or a small form. */
import * as Effect from "effect/Effect"
import * as Latch from "effect/Latch"
import * as Stream from "effect/Stream"
import { InputLimit } from "../../../Errors.ts"
import { maxFormBytes } from "../../base/bounds.ts"
import { isDeeperThan, isObject, type JsonObject } from "../../base/json.ts"
import { toUtf8 } from "../../base/platform.ts"
import { Collector } from "../../protocol/collector.ts"
import { echoOf, type Frame, isTooLong, type Refusal, refusal } from "../../protocol/messages.ts"
import { isJson } from "./headers.ts"
import { HttpRefusal } from "./respond.ts"
import type { HttpRequestContext } from "./state.ts"

/** How long an oversized body is read and dropped. That finds its id, and lets a client that is still sending hear. */
const discardMillis = 2000

const wasRead = ({ socket, request, handover }: HttpRequestContext): boolean => {
  if (handover?.parsed !== undefined) return true
  if (socket !== undefined) return socket.wasRead
  const { bodyUsed, body } = request.source as Partial<Request>
  return bodyUsed === true || body?.locked === true
}

/** The header alone proves nothing: clients name their character set in it, and adapters keep it after they inflate. */
const isCompressed = (coding: string | undefined, frame: Frame | Refusal): boolean => {
  if (coding === undefined || /^(?:identity|utf-?8)?$/i.test(coding)) return false
  return frame._tag === "Frame" ? !/^\s*[[{]/.test(frame.text) : frame.id === undefined && frame.of === "request"
}

const compressed = (): HttpRefusal =>
  HttpRefusal.rule(415, "Content-Encoding is not supported; send the body uncompressed", {
    "accept-encoding": "identity"
  })

const unreadable = (http: HttpRequestContext, taken: boolean): HttpRefusal => {
  if (!taken) return HttpRefusal.rule(400, "The request's body is missing or broken off")
  const problem = "The request's body was read before it reached the MCP handler"
  const mend =
    http.handover?.parsed === undefined
      ? "Read it from request.clone(), and pass the original on"
      : "Leave what was read in request.body. With Fastify, pass request and reply, and not their raw objects"
  http.state.core.monitor.log.warn(`${problem}. ${mend}`)
  return HttpRefusal.rule(500, problem)
}

/** A body that a framework has parsed is written out again, so that it passes the same checks as any other. */
const bytesOf = (body: unknown): Uint8Array => {
  if (body === undefined) throw new TypeError("The body was not kept")
  return body instanceof Uint8Array ? body : toUtf8(typeof body === "string" ? body : JSON.stringify(body))
}

/** Writing out a parsed body that is deep enough would overflow the stack. */
const tooDeep = ({ handover, state }: HttpRequestContext): Refusal | undefined => {
  const body = handover?.parsed?.body
  const { maxDepth } = state.core.limits
  if (typeof body !== "object" || body === null || body instanceof Uint8Array) return undefined
  if (!isDeeperThan(body, maxDepth)) return undefined
  const given = isObject(body) && typeof body.method === "string" ? body.id : undefined
  const id = typeof given === "object" ? undefined : echoOf(given, JSON.stringify({ id: given }), ["id"])
  return refusal(new InputLimit({ limit: "maxDepth", value: maxDepth }), id && !isTooLong(id) ? id : undefined)
}

/** Gives a consumer each chunk until it returns false. */
const feed = (
  { socket, request, handover }: HttpRequestContext,
  taken: boolean,
  consume: (chunk: Uint8Array) => boolean
): Effect.Effect<void, unknown> => {
  const parsed = handover?.parsed
  if (parsed !== undefined) return Effect.try(() => void consume(bytesOf(parsed.body)))
  // If the application's middleware has read the body through Effect, Effect has kept it.
  return taken
    ? Effect.map(request.arrayBuffer, (bytes) => void consume(new Uint8Array(bytes)))
    : (socket?.read(consume) ?? Stream.runForEachWhile(request.stream, (chunk) => Effect.succeed(consume(chunk))))
}

/** A body that is still on its way holds room that others may need, so it can be told to give way. */
const untilCut = (
  { charge, state }: HttpRequestContext,
  reading: Effect.Effect<void, HttpRefusal>
): Effect.Effect<void, HttpRefusal> => {
  const cut = Latch.makeUnsafe()
  charge.awaitBody(() => cut.openUnsafe())
  const refused = Effect.flatMap(cut.await, () => Effect.fail(HttpRefusal.of(state.budget.full())))
  return Effect.map(Effect.raceFirst(reading, refused), () => charge.awaitBody(undefined))
}

export const readBody = (http: HttpRequestContext): Effect.Effect<Frame | Refusal, HttpRefusal> => {
  const deep = tooDeep(http)
  if (deep !== undefined) return Effect.succeed(deep)
  const taken = wasRead(http)
  const collector = new Collector(http.state.core.limits.maxMessageBytes)
  let overloaded = false
  let received = 0
  let giveUpAt: number | undefined
  const consume = (chunk: Uint8Array): boolean => {
    if (!collector.overflowed) overloaded ||= !http.charge.cover((received += chunk.length))
    // A refused body is dropped like an oversized one, so that the 503 too can name its request.
    if (overloaded) collector.discard(chunk)
    else collector.push(chunk)
    return !collector.overflowed || performance.now() < (giveUpAt ??= performance.now() + discardMillis)
  }
  const reading = Effect.mapErrorEager(feed(http, taken, consume), () => unreadable(http, taken))
  return Effect.flatMap(http.socket?.arrived ? reading : untilCut(http, reading), () => {
    const frame = collector.finish()
    if (overloaded && frame._tag === "Refusal") return Effect.fail(HttpRefusal.of(http.state.budget.full(), frame))
    return isCompressed(http.headers["content-encoding"], frame) ? Effect.fail(compressed()) : Effect.succeed(frame)
  })
}

/** A form that a framework has parsed, as it was sent. */
const formOf = (fields: JsonObject): string =>
  new URLSearchParams(
    Object.entries(fields).flatMap(([name, values]) =>
      [values].flat().map((value): [string, string] => [name, String(value)])
    )
  ).toString()

/** The text of a request for a page or an OAuth endpoint. */
export const readForm = (http: HttpRequestContext): Effect.Effect<string, HttpRefusal> => {
  const [taken, parsed] = [wasRead(http), http.handover?.parsed?.body]
  const decoder = new TextDecoder()
  let [text, bytes] = ["", 0]
  const consume = (chunk: Uint8Array): boolean =>
    (bytes += chunk.length) <= maxFormBytes && ((text += decoder.decode(chunk, { stream: true })), true)
  const isForm = isObject(parsed) && !(parsed instanceof Uint8Array) && !isJson(http.headers["content-type"])
  const reading = isForm ? Effect.try(() => consume(toUtf8(formOf(parsed)))) : feed(http, taken, consume)
  return Effect.flatMap(
    Effect.mapError(reading, () => unreadable(http, taken)),
    () =>
      bytes <= maxFormBytes
        ? Effect.succeed(text)
        : Effect.fail(HttpRefusal.rule(413, `The body may have ${maxFormBytes} bytes at most`, { connection: "close" }))
  )
}
