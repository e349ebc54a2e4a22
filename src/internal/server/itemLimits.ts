/** Applies the limits of items to a server's frames, and to the requests that name those items. */
import * as Effect from "effect/Effect"
import { ArgumentLimit, type WireError } from "../../Errors.ts"
import type { Limits } from "../../Limits.ts"
import { frameOverheadBytes } from "../base/bounds.ts"
import { RequestPort } from "./call/request.ts"
import { isKnown, mayBeHidden } from "./catalog/access.ts"
import type { Entry } from "./catalog/entry.ts"
import type { ItemLimits } from "./catalog/limits.ts"
import type { RequestContext } from "../dispatch/contract.ts"
import { reject } from "../dispatch/failure.ts"
import type { FrameLimits } from "../protocol/frameLimits.ts"
import type { Request } from "../protocol/messages.ts"
import { argumentBytes } from "../protocol/sizes.ts"
import { CarriedRequest } from "./call/carried.ts"
import type { Method, Run, ServerCore } from "./core.ts"
import { extensionIdsIn } from "./extensions.ts"
import { within } from "./invoke.ts"

/** Room for what a carrier puts around the arguments of a tool, which is mostly its name. */
const carrierBytes = 256

export const frameLimitsOf = (limits: Limits, largest: ItemLimits, getCore: () => ServerCore): FrameLimits => ({
  ...limits,
  maxMessageBytes: Math.max(largest.maxInputBytes, largest.maxOutputBytes) + frameOverheadBytes,
  extensionIds: (revision) => extensionIdsIn(getCore(), revision),
  items: {
    ordinaryFrameBytes: limits.maxMessageBytes,
    inputFrameBytes: largest.maxInputBytes + frameOverheadBytes,
    boundOf: ({ method, name }) => {
      const { methods, catalog, extensions } = getCore()
      const targets = methods.get(method as string)?.targets
      // Which tool it is for is not known before it is parsed, so `runWithinLimits` holds it to that tool's bound.
      if (targets === "tools" && extensions.some(({ carrier }) => carrier !== undefined && carrier === name))
        return { maxInputBytes: largest.maxInputBytes + carrierBytes, mayBeHidden: true }
      const entry = targets && catalog.collections[targets].get(name as string)
      if (targets && entry === undefined && typeof name === "string")
        return catalog.fromSources((hooks) => hooks.boundOf?.(targets, name))
      return entry?.limits && { maxInputBytes: entry.limits.maxInputBytes, mayBeHidden: mayBeHidden(entry) }
    }
  }
})

const sizeOfArguments = (request: Request): number =>
  request instanceof CarriedRequest ? request.argumentBytes : argumentBytes(request.frame, request.params)

const objectionTo = (request: Request, limits: ItemLimits | undefined): WireError | undefined => {
  if (limits === undefined) return request.excess
  const value = limits.maxInputBytes
  const fits = request.frame.bytes <= value || sizeOfArguments(request) <= value
  return fits ? undefined : new ArgumentLimit({ value })
}

/**
 * Runs a method if the request is within its item's `maxInputBytes`. The reader cannot settle that: the item may have been
 * replaced since, and to a caller from whom it is hidden, the server's bounds apply as they do to any unknown name.
 */
export const runWithinLimits = (
  core: ServerCore,
  { handler }: Method,
  entry: Entry | undefined,
  context: RequestContext
): Run => {
  const { excess } = context.request
  const objection = objectionTo(context.request, entry?.limits)
  const unless = (error: WireError | undefined): Run => (error === undefined ? handler(core, context) : reject(error))
  if (entry === undefined || !mayBeHidden(entry) || objection === excess) return unless(objection)
  const visible = within(new RequestPort(core, context, entry.key), () => isKnown(entry))
  return Effect.flatMap(visible, (isShown) => unless(isShown ? objection : excess))
}
