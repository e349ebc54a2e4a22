/** `tools/call`. */
import * as Effect from "effect/Effect"
import { InsufficientScope } from "../../Errors.ts"
import type { CurrentCall } from "../call.ts"
import { asEffect, asItem, isVisible } from "../catalog/entry.ts"
import type { ToolEntry } from "../catalog/tools.ts"
import type { Route } from "../dispatch/contract.ts"
import { reject } from "../dispatch/failure.ts"
import { tooLong, withinOutputLimit } from "../dispatch/output.ts"
import * as Eager from "../eager.ts"
import { isObject, type JsonObject, quote } from "../json.ts"
import { checkMirrors } from "../protocol/headers.ts"
import { isToolResult, type Parts, textResult, toolResult } from "../protocol/results.ts"
import { has, isStateless } from "../protocol/revision.ts"
import type { Mismatch } from "../schema/codec.ts"
import { decodeLeniently } from "../schema/compile.ts"
import { repair } from "../schema/repair.ts"
import { type Env, type Explain, invalidParams, invoke, type Run } from "./env.ts"
import { shownText } from "./explain.ts"

const errorResult = ({ config }: Env, call: CurrentCall, content: string): Run =>
  withinOutputLimit(toolResult(call.task.request.peer.revision, { content, isError: true }), config.limits)

/** Scopes, mirrored headers and the rate limit. A tool that has none of them pays for nothing here. */
const policyOf = (env: Env, tool: ToolEntry, call: CurrentCall, args: unknown): Effect.Effect<void, unknown> => {
  const { request, source } = call.task
  const { headers, auth, caller } = source
  const { scopes, strict } = tool.options
  if (headers !== undefined && scopes?.some((scope) => !auth?.scopes.includes(scope))) {
    return Effect.fail(new InsufficientScope({ scopes }))
  }
  if (headers !== undefined && tool.mirrors.length > 0 && isStateless(request.peer.revision)) {
    // A proxy has judged the call by its headers, so they must match what the handler will get, mended or not.
    const mended = strict ? args : repair(tool.input.json, args, env.config.limits.maxDepth)
    const mismatch = checkMirrors(tool.mirrors, mended, headers)
    if (mismatch !== undefined) return reject(mismatch)
  }
  if (tool.consume === undefined) return Effect.void
  if (!isStateless(request.peer.revision)) return tool.consume(caller)
  // A call that asks runs several times, and counts once.
  const round = call.openRound()
  const state = round.continuesCounted ? (request.params.requestState as string) : undefined
  return Effect.map(tool.consume(caller, state), () => void (round.counted = true))
}

const refuseArguments = (env: Env, tool: ToolEntry, call: CurrentCall, args: unknown, miss: Mismatch): Run => {
  if (!isObject(args) && miss.path.length === 0) return invalidParams('"arguments" must be an object')
  const message = `Invalid arguments for ${tool.key}: ${miss.message}`
  return has(call.task.request.peer.revision, "schemaMissAsResult")
    ? errorResult(env, call, message)
    : invalidParams(message)
}

const missedOutput = (miss: Mismatch): Error => new TypeError(`The result misses its output schema: ${miss.message}`)

const encodeReturn = ({ config: { limits } }: Env, { output }: ToolEntry, call: CurrentCall, value: unknown): Run => {
  const { revision } = call.task.request.peer
  if (output === undefined && typeof value === "string") {
    // A unit of text is at least a byte, so there is no need to copy a huge one just to measure it.
    return value.length > limits.maxOutputBytes ? tooLong(limits) : withinOutputLimit(textResult(value), limits)
  }
  const parts: Parts = isToolResult(value)
    ? value
    : output === undefined
      ? { content: [value].flat() }
      : { structuredContent: value }
  if (output === undefined || (parts.isError === true && parts.structuredContent === undefined)) {
    return withinOutputLimit(toolResult(revision, parts), limits)
  }
  const encoded = Effect.mapErrorEager(output.convert(parts.structuredContent), missedOutput)
  return Effect.flatMapEager(encoded, (structuredContent) =>
    withinOutputLimit(toolResult(revision, { ...parts, structuredContent }, output.json.type !== "object"), limits)
  )
}

/** Apart from `runTool`, so that what waits for the handler does not keep the raw arguments alive. */
const runHandler = (env: Env, tool: ToolEntry, call: CurrentCall, decoded: unknown): Run =>
  Effect.flatMapEager(asEffect(tool.options.handler(decoded as JsonObject)), (value) =>
    encodeReturn(env, tool, call, value)
  )

const runTool = (env: Env, tool: ToolEntry, call: CurrentCall): Run => {
  const { input, options } = tool
  const args = call.task.request.params.arguments ?? {}
  const onSuccess = (decoded: unknown): Run => runHandler(env, tool, call, decoded)
  return Effect.flatMapEager(policyOf(env, tool, call, args), () => {
    const decoded = options.strict ? input.convert(args) : decodeLeniently(input, args, env.config.limits.maxDepth)
    if (Eager.isSuccess(decoded)) return onSuccess(decoded.value)
    return Effect.matchEffect(decoded, { onSuccess, onFailure: (miss) => refuseArguments(env, tool, call, args, miss) })
  })
}

/** The route to one tool, or with no `tool`, to the refusal of an unknown name. */
export const callRoute = (env: Env, tool: ToolEntry | undefined): Route => {
  const handle = (call: CurrentCall): Run => {
    // The tool may have been removed, or replaced, while the request waited.
    const current = env.catalog.shelves.tools.get(call.name)
    return Effect.flatMapEager(isVisible(current), (visible) =>
      visible && current !== undefined
        ? asItem(current, runTool(env, current, call))
        : invalidParams(`Unknown tool: ${quote(call.name)}`)
    )
  }
  const explain: Explain = (run, call) =>
    Eager.catchCause(run, (cause) => {
      const text = shownText(cause)
      return text === undefined ? Effect.failCause(cause) : errorResult(env, call, text)
    })
  return {
    method: "tools/call",
    target: tool?.key,
    kind: "handler",
    gate: tool?.gate,
    timeout: tool?.timeout,
    run: (task) => invoke(env, task, "name", handle, explain)
  }
}
