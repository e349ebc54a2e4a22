/** Runs a tool: checks its arguments, calls its handler, and encodes what that gives. It needs no request. */
import { ToolError } from "../../Errors.ts"
import * as Eager from "../base/eager.ts"
import { invalidParams } from "../dispatch/failure.ts"
import { type Result, textResult, textResultBytes } from "../protocol/messages.ts"
import * as Effect from "effect/Effect"
import { isObject, type JsonObject } from "../base/json.ts"
import { Mistake } from "../base/mistake.ts"
import type { Port } from "./call/port.ts"
import { asItem } from "./catalog/entry.ts"
import type { ToolEntry } from "./catalog/tools.ts"
import { tooLong, withinOutputLimit } from "../dispatch/output.ts"
import { ForwardedResult } from "../protocol/forwarded.ts"
import { isToolResult, type Parts, partsFor, toolResult } from "../protocol/results.ts"
import { has, isIn } from "../protocol/revision.ts"
import type { Mismatch } from "../schema/codec.ts"
import { decodeLeniently, decodeStrictly } from "../schema/compile.ts"
import type { Run, ServerCore, Shortener, ToolCall } from "./core.ts"
import { type Explain, invoke, shownText } from "./invoke.ts"

/**
 * `admit` runs first, inside middleware, and gives the arguments unless it refuses the call. They come from a function so
 * that a call which waits does not keep them alive: parsed JSON takes up to 50 times the memory of its text.
 */
export const runTool = (
  core: ServerCore,
  tool: ToolEntry,
  admit: () => Effect.Effect<unknown, unknown>,
  port: Port
): Run => {
  const handle = (): Run =>
    Eager.flatMap(Eager.once(admit()), (args) => {
      const run = checkArguments(core, tool, args, port)
      return tool.services === undefined ? run : asItem(tool, run)
    })
  const shortener = shortenerOf(core, tool)
  return invoke(core, port, handle, shortener === undefined ? explainToModel : explaining(shortener))
}

const shortenerOf = ({ extensions }: ServerCore, tool: ToolEntry): Shortener | undefined => {
  for (const { shortenerFor } of extensions) {
    const shortener = shortenerFor?.(tool)
    if (shortener !== undefined) return shortener
  }
  return undefined
}

/** Holds the result of a tool that has run to its bound. */
const bounded = (result: Result, port: Port, shortener: Shortener | undefined): Run =>
  shortener === undefined || result.bytes > shortener.maxBytes
    ? withinOutputLimit(result, port, "tool")
    : Eager.flatMap(shortener.shorten(result, port), (shorter) => withinOutputLimit(shorter, port, "tool"))

const explaining =
  (shortener?: Shortener): Explain<Port> =>
  (run, port) =>
    Eager.catchCause(run, (cause) => {
      const text = shownText(cause)
      return text === undefined ? Effect.failCause(cause) : bounded(errorResult(port, text), port, shortener)
    })

/** A failure that is meant for the model is a result with `isError`. */
export const explainToModel: Explain<Port> = explaining()

const errorResult = (port: Port, content: string): Result => toolResult(port.revision, { content, isError: true })

const checkArguments = (core: ServerCore, tool: ToolEntry, args: unknown, port: Port): Run => {
  const { input, options } = tool
  const decoded = options.strict
    ? decodeStrictly(input, args)
    : decodeLeniently(input, args, core.limits.maxDepth, tool.leniency)
  if (Eager.isSuccess(decoded)) return runHooks(core, { tool, port, input: decoded.value }, 0)
  // Only the decoded arguments may outlast the check.
  return Eager.once(
    Effect.matchEffect(decoded, {
      onSuccess: (value) => runHooks(core, { tool, port, input: value }, 0),
      onFailure: (miss) => refuseArguments(tool, port, args, miss)
    })
  )
}

const refuseArguments = (tool: ToolEntry, port: Port, args: unknown, miss: Mismatch): Run =>
  !isObject(args) && miss.path.length === 0
    ? invalidParams('"arguments" must be an object')
    : invalidArguments(tool, port, miss)

export const invalidArguments = (tool: ToolEntry, port: Port, miss: Mismatch): Effect.Effect<never, unknown> => {
  const message = `Invalid arguments for ${tool.key}: ${miss.message}`
  return has(port.revision, "schemaMissAsResult") ? Effect.fail(new ToolError({ message })) : invalidParams(message)
}

/** Each extension wraps those that were opened after it. */
const runHooks = (core: ServerCore, call: ToolCall, index: number): Run => {
  const hooks = core.extensions[index]
  if (hooks === undefined) return runHandler(core, call)
  const next = (passed: ToolCall): Run => runHooks(core, passed, index + 1)
  const wrap = isIn(hooks.revisions, call.port.revision) ? hooks.callTool : hooks.fallback
  return wrap === undefined ? next(call) : wrap(call, next)
}

const runHandler = (core: ServerCore, { tool, port, input }: ToolCall): Run =>
  Eager.flatMap(Eager.asEffect(tool.options.handler(input as JsonObject) as Effect.Effect<unknown, unknown>), (value) =>
    encodeReturn(tool, port, value, shortenerOf(core, tool))
  )

const missedOutput = (miss: Mismatch): Error => new Mistake(`The result misses its output schema: ${miss.message}`)

const encodeReturn = ({ output }: ToolEntry, port: Port, value: unknown, shortener: Shortener | undefined): Run => {
  const { revision } = port
  if (output === undefined && typeof value === "string") {
    // A unit of text is at least a byte, so there is no need to copy a huge one just to measure it.
    if (value.length <= port.maxOutputBytes) return bounded(textResult(value), port, shortener)
    const bytes = textResultBytes(value)
    const shorter = bytes <= (shortener?.maxBytes ?? 0) ? shortener?.shortenText(value, port) : undefined
    return shorter === undefined
      ? tooLong(bytes, port, "tool")
      : Eager.flatMap(shorter, (page) => withinOutputLimit(page, port, "tool"))
  }
  const wrapped = output && output.json.type !== "object"
  if (value instanceof ForwardedResult) return bounded(value.asToolResult(revision, wrapped), port, shortener)
  const parts: Parts = isToolResult(value)
    ? value
    : output === undefined
      ? { content: [value].flat() }
      : partsFor(output.json, value)
  if (output === undefined || (parts.isError === true && parts.structuredContent === undefined)) {
    return bounded(toolResult(revision, parts), port, shortener)
  }
  const encoded = Effect.mapErrorEager(output.convert(parts.structuredContent), missedOutput)
  return Eager.flatMap(encoded, (structuredContent) =>
    bounded(toolResult(revision, { ...parts, structuredContent }, wrapped), port, shortener)
  )
}
