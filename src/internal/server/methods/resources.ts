/** `resources/read`, and subscribing within a session. */
import * as Eager from "../../base/eager.ts"
import { invalidParams } from "../../dispatch/failure.ts"
import { invoke, within, withPort } from "../invoke.ts"
import * as Effect from "effect/Effect"
import { ResourceNotFound } from "../../../Errors.ts"
import type { Contents, Part } from "../../../Resource.ts"
import type { JsonObject } from "../../base/json.ts"
import { Mistake } from "../../base/mistake.ts"
import { RequestPort } from "../../call/request.ts"
import { asItem } from "../../catalog/entry.ts"
import {
  candidatesFor,
  findResource,
  type Found,
  registeredSpelling,
  type ResourceEntry
} from "../../catalog/resources.ts"
import type { RequestContext } from "../../dispatch/contract.ts"
import { withinOutputLimit } from "../../dispatch/output.ts"
import { toBase64 } from "../../protocol/content.ts"
import { ForwardedResult } from "../../protocol/forwarded.ts"
import { emptyResult, type Request, resultOf } from "../../protocol/messages.ts"
import { has } from "../../protocol/revision.ts"
import type { Run, ServerCore } from "../core.ts"
import { explainAsError } from "../explain.ts"
import { uncached } from "./lists.ts"

const find = (core: ServerCore, uri: string): Effect.Effect<Found, unknown> =>
  Effect.flatMap(findResource(core.catalog.collections, uri), (found) =>
    found === undefined ? Effect.fail(new ResourceNotFound({ uri })) : Effect.succeed(found)
  )

const outputBound = (core: ServerCore, { limits }: ResourceEntry): number => (limits ?? core.limits).maxOutputBytes

/** Which entry serves a URI is known only once `visible` has run, so a read is given room for the largest that may. */
export const largestFor = (core: ServerCore, request: Request): ResourceEntry | undefined => {
  const { collections } = core.catalog
  if (collections.resources.limited + collections.templates.limited === 0) return undefined
  const { uri } = request.params
  if (typeof uri !== "string") return undefined
  const spelling = registeredSpelling(collections, uri)
  let largest: ResourceEntry | undefined
  for (const entry of candidatesFor(collections, spelling)) {
    if (entry.match(spelling) === undefined) continue
    if (largest === undefined || outputBound(core, entry) > outputBound(core, largest)) largest = entry
    if (entry.visible === undefined) break
  }
  return largest?.limits && largest
}

const partsOf = (contents: Contents): ReadonlyArray<Part> =>
  typeof contents === "string"
    ? [{ text: contents }]
    : contents instanceof Uint8Array
      ? [{ blob: contents }]
      : [contents].flat()

const bodyOf = (part: Part): JsonObject => {
  if ("text" in part && typeof part.text === "string") return { text: part.text }
  if ("blob" in part) return { blob: toBase64(part.blob) }
  throw new Mistake("A resource's handler must return a string, a Uint8Array, or parts with `text` or `blob`")
}

const contentsOf = (entry: ResourceEntry, port: RequestPort, contents: Contents): ReadonlyArray<JsonObject> =>
  partsOf(contents).map((part) => ({
    uri: part.uri ?? port.context.request.params.uri,
    mimeType: part.mimeType ?? entry.mimeType,
    ...bodyOf(part),
    _meta: part._meta ?? (has(port.revision, "itemMeta") ? entry._meta : undefined)
  }))

const readThrough = Effect.fnUntraced(function* (core: ServerCore, port: RequestPort) {
  const { entry, variables } = yield* find(core, port.name)
  port.maxOutputBytes = Math.min(port.maxOutputBytes, outputBound(core, entry))
  const returned = yield* asItem(entry, Eager.asEffect(entry.read(variables)))
  const result =
    returned instanceof ForwardedResult
      ? returned.asContents()
      : { ...resultOf({ contents: contentsOf(entry, port, returned) }), freshness: entry.freshness }
  // What was read with a user's answers is for that one request.
  return yield* withinOutputLimit(port.rounds === undefined ? result : { ...result, freshness: uncached }, port)
})

export const read = (core: ServerCore, context: RequestContext): Run => {
  const { uri } = context.request.params
  if (typeof uri !== "string") return invalidParams('"uri" must be a string')
  return withPort(core, context, registeredSpelling(core.catalog.collections, uri), (port) =>
    invoke(core, port, () => readThrough(core, port), explainAsError)
  )
}

export const subscribe = (core: ServerCore, context: RequestContext): Run => {
  const { uri } = context.request.params
  if (typeof uri !== "string") return invalidParams('"uri" must be a string')
  const call = new RequestPort(core, context, registeredSpelling(core.catalog.collections, uri))
  const subscribed = within(call, () =>
    Effect.andThen(find(core, call.name), () => context.sender.session?.subscribe(uri) ?? Effect.void)
  )
  return explainAsError(Effect.as(subscribed, emptyResult), call)
}

export const unsubscribe = (_: ServerCore, { request, sender }: RequestContext): Run => {
  const { uri } = request.params
  if (typeof uri !== "string") return invalidParams('"uri" must be a string')
  return Effect.as(sender.session?.unsubscribe(uri) ?? Effect.void, emptyResult)
}
