/** `tools/call`: decides whether a request may run its tool, and runs it. `runTool` needs a port, and no request. */
import * as Cause from "effect/Cause"
import * as Effect from "effect/Effect"
import { InsufficientScope, ToolError } from "../../../Errors.ts"
import { isObject, type JsonObject, quote, toJson } from "../../base/json.ts"
import { Mistake } from "../../base/mistake.ts"
import * as Eager from "../../base/eager.ts"
import type { RequestPort } from "../call/request.ts"
import { isVisible, mayBeHidden } from "../catalog/access.ts"
import { asItem, type Entry } from "../catalog/entry.ts"
import type { ToolEntry } from "../catalog/tools.ts"
import type { RequestContext, Route, Sender } from "../../dispatch/contract.ts"
import { disclose, invalidParams, reject, soleFailure } from "../../dispatch/failure.ts"
import { tooLong, withinOutputLimit } from "../../dispatch/output.ts"
import { ForwardedResult } from "../../protocol/forwarded.ts"
import { checkMirrors, type Mirror } from "../../protocol/headers.ts"
import { type Result, textResult, textResultBytes } from "../../protocol/messages.ts"
import { isToolResult, type Parts, partsFor, toolResult } from "../../protocol/results.ts"
import { has, isIn, isStateless } from "../../protocol/revision.ts"
import type { Codec, Mismatch } from "../../schema/codec.ts"
import { decodeLeniently, decodeStrictly } from "../../schema/compile.ts"
import { repair } from "../../schema/repair.ts"
import { roundedInteger } from "../../schema/slips.ts"
import { CarriedRequest } from "../call/carried.ts"
import type { Port } from "../call/port.ts"
import { exactArguments, roundedArgument } from "../arguments.ts"
import type { Run, ServerCore, Shortener, ToolCall } from "../core.ts"
import { endingText, type Explain, invoke, withPort } from "../invoke.ts"
import { afterCheck, permitsUse } from "../permission.ts"

export const callTool = (core: ServerCore, context: RequestContext): Run => {
  const { name } = context.request.params
  if (typeof name !== "string") return invalidParams('"name" must be a string')
  const tool = core.catalog.seenBy(context).tools.get(name)
  // A source may know a tool by a second name, which must not get a call past middleware.
  return withPort(core, context, tool?.key ?? name, (port) => {
    if (tool === undefined) return invoke(core, port, () => unknownTool(core, port), explainToModel)
    if (tool.guard === undefined) return runTool(core, tool, port, () => runIfVisible(core, tool, port))
    return afterCheck(
      port,
      () => permitsCall(core, tool, port),
      explainToModel,
      (isAllowed) =>
        isAllowed
          ? runTool(core, tool, port, () => runIfVisible(core, tool, port))
          : invoke(core, port, () => hiddenTool(core, port), explainToModel)
    )
  })
}

/** A question about a call that lacks a scope would be in vain. */
const permitsCall = (core: ServerCore, tool: ToolEntry, port: RequestPort): Effect.Effect<boolean, unknown> =>
  Effect.flatMap(tool.guard!.decision, (decision) =>
    decision === "confirm" && lacksScopes(tool.options.scopes, port.context.sender)
      ? Effect.succeed(true)
      : permitsUse(core, port, tool, decision)
  )

/** A tool's concurrency, timeout and scopes decide how its calls queue. */
export const routeToTool = (core: ServerCore, plain: Route, entry: Entry): Route => {
  const tool = entry as ToolEntry
  const route: Route = { ...plain, gate: tool.gate, timeout: tool.timeout }
  if (tool.options.scopes === undefined) return route
  // Middleware and `visible` still run before the refusal, and they need a slot.
  const kind = core.middleware === undefined && !mayBeHidden(tool) ? "instant" : "handler"
  const forbidden: Route = { ...route, kind, gate: undefined, forbidden: true }
  return { ...route, ifForbidden: (sender) => (lacksScopes(tool.options.scopes, sender) ? forbidden : undefined) }
}

/** It has the name that the client gave. A tool's other name would tell that it exists. */
const unknownTool = ({ catalog }: ServerCore, port: RequestPort): Effect.Effect<never, unknown> => {
  const { context } = port
  port.isRefused = true
  const name = context.request.params.name as string
  return invalidParams(`Unknown tool: ${quote(name)}${catalog.excuseFor(name, context)}`)
}

const hiddenTool = (core: ServerCore, port: RequestPort): Effect.Effect<never, unknown> => {
  port.verdict = "denied"
  return unknownTool(core, port)
}

/** Whoever can write to stdio may call every tool. */
export const lacksScopes = (scopes: ReadonlyArray<string> | undefined, { headers, auth }: Sender): boolean =>
  (headers ?? auth) !== undefined && scopes?.some((scope) => !auth?.scopes.includes(scope)) === true

const runIfVisible = (core: ServerCore, tool: ToolEntry, port: RequestPort): Run =>
  tool.visible === undefined
    ? runIfAllowed(core, tool, port)
    : Effect.flatMap(isVisible(tool), (visible) => (visible ? runIfAllowed(core, tool, port) : hiddenTool(core, port)))

const runIfAllowed = (core: ServerCore, tool: ToolEntry, port: RequestPort): Run => {
  const policy = policyOf(core, tool, port)
  return policy === undefined ? runIfExact(core, tool, port) : Eager.flatMap(policy, () => runIfExact(core, tool, port))
}

/** Each step reads the arguments for itself, so that a call which waits between two does not keep them alive. */
const argumentsIn = ({ context }: RequestPort): unknown => context.request.params.arguments ?? {}

const runIfExact = (core: ServerCore, tool: ToolEntry, port: RequestPort): Run => {
  const args = argumentsIn(port)
  if (tool.input.keepsDigits) return runWith(core, tool, port, exactArguments(port.context.request, args))
  const rounded = tool.isForwarded ? undefined : roundedArgument(port.context.request, args)
  return rounded === undefined ? runWith(core, tool, port, args) : invalidArguments(tool, port, rounded)
}

/** Scopes, mirrored headers and the rate limit. A tool that has none of them pays for nothing here. */
const policyOf = (core: ServerCore, tool: ToolEntry, port: RequestPort): Effect.Effect<void, unknown> | undefined => {
  const { request, sender } = port.context
  const { headers, caller } = sender
  const { scopes, strict } = tool.options
  if (scopes !== undefined && lacksScopes(scopes, sender)) return Effect.fail(new InsufficientScope({ scopes }))
  if (headers !== undefined && tool.mirrors.length > 0 && isStateless(port.revision)) {
    // A proxy has judged the call by its headers, so they must match what the handler will get, mended or not.
    const args = argumentsIn(port)
    const mended = strict ? args : repair(tool.input.json, args, core.limits.maxDepth, tool.leniency.blanks)
    // A client mirrors by the schema of the tool that it calls, so it owes no header for a call that is carried in another.
    const isOwed = ({ header }: Mirror): boolean =>
      !(request instanceof CarriedRequest) || header.toLowerCase() in headers
    const mismatch = checkMirrors(tool.mirrors.filter(isOwed), mended, headers)
    if (mismatch !== undefined) return reject(mismatch)
  }
  if (tool.consume === undefined) return undefined
  if (!isStateless(port.revision)) return tool.consume(caller)
  // A call that asks runs several times, and counts once.
  const round = port.openRound()
  const state = round.continuesCounted ? (request.params.requestState as string) : undefined
  return Effect.map(tool.consume(caller, state), () => void (round.counted = true))
}

/** Runs `handle` inside middleware, and words its failures for the model. It ends in `runWith`, unless it refuses the call. */
export const runTool = (core: ServerCore, tool: ToolEntry, port: Port, handle: () => Run): Run => {
  const shortener = shortenerOf(core, tool)
  return invoke(
    core,
    port,
    handle,
    (shortener ?? tool.failure) === undefined ? explainToModel : explaining(tool, shortener)
  )
}

/** Checks the arguments, and runs the extensions and the handler. */
export const runWith = (core: ServerCore, tool: ToolEntry, port: Port, args: unknown): Run =>
  asItem(tool, checkArguments(core, tool, args, port))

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

/** The result for a failure that fits the tool's `failure`. Any other, and every defect, goes on as it is. */
const declaredFailure = (tool: ToolEntry, failure: Codec, cause: Cause.Cause<unknown>, port: Port): Run => {
  const error = soleFailure(cause)
  if (error === undefined || Cause.hasDies(cause) || disclose(cause) !== undefined) return Effect.failCause(cause)
  return Effect.matchCauseEffect(
    asItem(
      tool,
      Effect.suspend(() => failure.convert(error))
    ),
    {
      onFailure: () => Effect.failCause(cause),
      onSuccess: (encoded) => {
        // Clients hold structured content to the `output` schema, even that of an error.
        const structuredContent = tool.output === undefined && isObject(encoded) ? encoded : undefined
        const content = typeof encoded === "string" ? encoded : toJson(encoded)
        return Effect.succeed(toolResult(port.revision, { content, structuredContent, isError: true }))
      }
    }
  )
}

const explaining =
  (tool?: ToolEntry, shortener?: Shortener): Explain<Port> =>
  (run, port) =>
    Eager.catchCause(run, (cause) => {
      const text = endingText(cause, port)
      if (text !== undefined) return bounded(errorResult(port, text), port, shortener)
      if (tool?.failure === undefined) return Effect.failCause(cause)
      return Effect.flatMap(declaredFailure(tool, tool.failure, cause, port), (result) =>
        bounded(result, port, shortener)
      )
    })

/** A failure that is meant for the model is a result with `isError`. */
const explainToModel: Explain<Port> = explaining()

export const errorResult = (port: Port, content: string): Result =>
  toolResult(port.revision, { content, isError: true })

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

const invalidArguments = (tool: ToolEntry, port: Port, miss: Mismatch): Effect.Effect<never, unknown> => {
  const advice = tool.input.keepsDigits && miss.expected === roundedInteger ? ". Give its digits as a string" : ""
  const message = `Invalid arguments for ${tool.key}: ${miss.message}${advice}`
  port.verdict = "tool_error"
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

const runHandler = (core: ServerCore, { tool, port, input }: ToolCall): Run => {
  const returned = tool.options.handler(input as JsonObject) as Effect.Effect<unknown, unknown>
  if (Eager.isSuccess(returned)) return encodeReturn(core, tool, port, returned.value)
  return Eager.flatMap(Eager.asEffect(returned), (value) => encodeReturn(core, tool, port, value))
}

const missedOutput = (miss: Mismatch): Error => new Mistake(`The result misses its output schema: ${miss.message}`)

const encodeReturn = (core: ServerCore, tool: ToolEntry, port: Port, value: unknown): Run => {
  const { output } = tool
  const shortener = shortenerOf(core, tool)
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
