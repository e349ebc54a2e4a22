/** `tools/call`: whether this request may run its tool. `runTool` does the rest. */
import * as Effect from "effect/Effect"
import { InsufficientScope } from "../../../Errors.ts"
import { quote } from "../../base/json.ts"
import * as Eager from "../../base/eager.ts"
import type { RequestPort } from "../call/request.ts"
import { type Entry, isVisible } from "../catalog/entry.ts"
import type { ToolEntry } from "../catalog/tools.ts"
import type { RequestContext, Route, Sender } from "../../dispatch/contract.ts"
import { invalidParams, reject } from "../../dispatch/failure.ts"
import { checkMirrors, type Mirror } from "../../protocol/headers.ts"
import { isStateless } from "../../protocol/revision.ts"
import { repair } from "../../schema/repair.ts"
import { CarriedRequest } from "../call/carried.ts"
import { roundedArgument } from "../arguments.ts"
import type { Run, ServerCore } from "../core.ts"
import { invoke, withPort } from "../invoke.ts"
import { explainToModel, invalidArguments, runTool } from "../runTool.ts"

export const callTool = (core: ServerCore, context: RequestContext): Run => {
  const { name } = context.request.params
  if (typeof name !== "string") return invalidParams('"name" must be a string')
  const tool = core.catalog.seenBy(context).tools.get(name)
  return withPort(core, context, name, (port) =>
    tool === undefined
      ? invoke(core, port, () => unknownTool(core, name), explainToModel)
      : runTool(core, tool, () => admit(core, tool, port), port)
  )
}

/** A tool's concurrency, timeout and scopes decide how its calls queue. */
export const routeToTool = (core: ServerCore, plain: Route, entry: Entry): Route => {
  const tool = entry as ToolEntry
  const route: Route = { ...plain, gate: tool.gate, timeout: tool.timeout }
  if (tool.options.scopes === undefined) return route
  // Middleware and `visible` still run before the refusal, and they need a slot.
  const kind = core.middleware === undefined && tool.visible === undefined ? "instant" : "handler"
  const forbidden: Route = { ...route, kind, gate: undefined, forbidden: true }
  return { ...route, ifForbidden: (sender) => (lacksScopes(tool.options.scopes, sender) ? forbidden : undefined) }
}

const unknownTool = ({ catalog }: ServerCore, name: string): Effect.Effect<never, unknown> =>
  invalidParams(`Unknown tool: ${quote(name)}${catalog.excuseFor(name)}`)

/** Whoever can write to stdio may call every tool. */
export const lacksScopes = (scopes: ReadonlyArray<string> | undefined, { headers, auth }: Sender): boolean =>
  (headers ?? auth) !== undefined && scopes?.some((scope) => !auth?.scopes.includes(scope)) === true

/** Gives the arguments of a call that may run. */
const admit = (core: ServerCore, tool: ToolEntry, port: RequestPort): Effect.Effect<unknown, unknown> => {
  const check = (): Effect.Effect<unknown, unknown> => {
    const { request } = port.context
    const args = request.params.arguments ?? {}
    return Eager.flatMap(policyOf(core, tool, port, args), () => {
      const rounded = tool.isForwarded ? undefined : roundedArgument(request, args)
      return rounded === undefined ? Effect.succeed(args) : invalidArguments(tool, port, rounded)
    })
  }
  if (tool.visible === undefined) return check()
  return Effect.flatMap(isVisible(tool), (visible) => (visible ? check() : unknownTool(core, tool.key)))
}

/** Scopes, mirrored headers and the rate limit. A tool that has none of them pays for nothing here. */
const policyOf = (
  core: ServerCore,
  tool: ToolEntry,
  port: RequestPort,
  args: unknown
): Effect.Effect<void, unknown> => {
  const { request, sender } = port.context
  const { headers, caller } = sender
  const { scopes, strict } = tool.options
  if (scopes !== undefined && lacksScopes(scopes, sender)) return Effect.fail(new InsufficientScope({ scopes }))
  if (headers !== undefined && tool.mirrors.length > 0 && isStateless(port.revision)) {
    // A proxy has judged the call by its headers, so they must match what the handler will get, mended or not.
    const mended = strict ? args : repair(tool.input.json, args, core.limits.maxDepth, tool.leniency.blanks)
    // A client mirrors by the schema of the tool that it calls, so it owes no header for a call that is carried in another.
    const isOwed = ({ header }: Mirror): boolean =>
      !(request instanceof CarriedRequest) || header.toLowerCase() in headers
    const mismatch = checkMirrors(tool.mirrors.filter(isOwed), mended, headers)
    if (mismatch !== undefined) return reject(mismatch)
  }
  if (tool.consume === undefined) return Effect.void
  if (!isStateless(port.revision)) return tool.consume(caller)
  // A call that asks runs several times, and counts once.
  const round = port.openRound()
  const state = round.continuesCounted ? (request.params.requestState as string) : undefined
  return Effect.map(tool.consume(caller, state), () => void (round.counted = true))
}
