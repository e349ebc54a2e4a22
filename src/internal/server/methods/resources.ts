/** `resources/read`, and subscribing within a session. */
import { arrayOrEmpty } from "../../base/arrays.ts"
import * as Eager from "../../base/eager.ts"
import { invalidParams } from "../../dispatch/failure.ts"
import { explainAsError, invoke, within, withPort } from "../invoke.ts"
import * as Effect from "effect/Effect"
import { ResourceNotFound } from "../../../Errors.ts"
import type { Contents, Part } from "../../../Resource.ts"
import { type JsonObject, objectOrEmpty } from "../../base/json.ts"
import { Mistake } from "../../base/mistake.ts"
import { RequestPort } from "../call/request.ts"
import { asItem } from "../catalog/entry.ts"
import {
  candidatesFor,
  findResource,
  type Found,
  registeredSpelling,
  type ResourceEntry
} from "../catalog/resources.ts"
import type { RequestContext, Sender } from "../../dispatch/contract.ts"
import { withinOutputLimit } from "../../dispatch/output.ts"
import { toBase64 } from "../../protocol/content.ts"
import { ForwardedResult } from "../../protocol/forwarded.ts"
import { emptyResult, type Request, type Result, resultOf, uncached } from "../../protocol/messages.ts"
import { has } from "../../protocol/revision.ts"
import type { Run, ServerCore } from "../core.ts"
import { afterCheck, confirmRead } from "../permission.ts"

const lookUp = ({ catalog }: ServerCore, port: RequestPort): Effect.Effect<Found | undefined, unknown> => {
  const { context, name: uri } = port
  let hidden: ResourceEntry | undefined
  const finding = findResource(catalog.seenBy(context, uri), uri, (entry) => (hidden ??= entry))
  return Effect.map(finding, (found) => {
    port.upstream = (found?.entry ?? hidden)?.upstream
    port.isRefused = found === undefined
    if (port.isRefused && hidden !== undefined) port.verdict = "denied"
    return found
  })
}

const orNotFound = (port: RequestPort, found: Found | undefined): Effect.Effect<Found, ResourceNotFound> =>
  found === undefined ? Effect.fail(new ResourceNotFound({ uri: port.name })) : Effect.succeed(found)

const outputBound = (core: ServerCore, { limits }: ResourceEntry): number => (limits ?? core.limits).maxOutputBytes

/** Which entry serves a URI is known only once `visible` has run, so a read begins under the limits of the largest that may. */
export const largestFor = (core: ServerCore, request: Request, sender: Sender): ResourceEntry | undefined => {
  const { uri } = request.params
  if (typeof uri !== "string") return undefined
  const collections = core.catalog.seenBy({ request, sender }, uri)
  if (collections.resources.limited + collections.templates.limited === 0) return undefined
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

/** Whether the server's `auth` asks scopes of every request. */
const needsScopes = ({ options }: ServerCore): boolean =>
  arrayOrEmpty(objectOrEmpty(objectOrEmpty(options).auth).scopes).length > 0

const readThrough = Effect.fnUntraced(function* (core: ServerCore, port: RequestPort, found: Found | undefined) {
  const { entry, variables, isPersonal } = yield* orNotFound(port, found)
  port.maxOutputBytes = Math.min(port.maxOutputBytes, outputBound(core, entry))
  const returned = yield* asItem(entry, Eager.asEffect(entry.read(variables)))
  const result: Result =
    returned instanceof ForwardedResult
      ? returned.asContents()
      : { ...resultOf({ contents: contentsOf(entry, port, returned) }), freshness: entry.freshness }
  // What was read with a user's answers is for that one request.
  const { ttlMs, scope } = (port.rounds === undefined ? result.freshness : undefined) ?? uncached
  // A shared cache would give a public result to those who may not read it.
  const freshness = { ttlMs, scope: isPersonal || needsScopes(core) ? "private" : scope }
  return yield* withinOutputLimit({ ...result, freshness }, port)
})

export const read = (core: ServerCore, context: RequestContext): Run => {
  const { uri } = context.request.params
  if (typeof uri !== "string") return invalidParams('"uri" must be a string')
  return withPort(core, context, registeredSpelling(core.catalog.seenBy(context, uri), uri), (port) => {
    const through = (finding: Effect.Effect<Found | undefined, unknown>): Run =>
      invoke(core, port, () => Effect.flatMap(finding, (found) => readThrough(core, port, found)), explainAsError)
    if (core.options.access === undefined) return through(Effect.suspend(() => lookUp(core, port)))
    const permitted = (): Effect.Effect<Found | undefined, unknown> =>
      Effect.tap(lookUp(core, port), (found) => (found === undefined ? Effect.void : confirmRead(port, found.decision)))
    return afterCheck(port, permitted, explainAsError, (found) => through(Effect.succeed(found)))
  })
}

export const subscribe = (core: ServerCore, context: RequestContext): Run => {
  const { uri } = context.request.params
  if (typeof uri !== "string") return invalidParams('"uri" must be a string')
  const call = new RequestPort(core, context, registeredSpelling(core.catalog.seenBy(context, uri), uri))
  const subscribed = within(call, () =>
    lookUp(core, call).pipe(
      Effect.flatMap((found) => orNotFound(call, found)),
      Effect.andThen(() => context.sender.session?.subscribe(uri) ?? Effect.void)
    )
  )
  return explainAsError(Effect.as(subscribed, emptyResult), call)
}

export const unsubscribe = (_: ServerCore, { request, sender }: RequestContext): Run => {
  const { uri } = request.params
  if (typeof uri !== "string") return invalidParams('"uri" must be a string')
  return Effect.as(sender.session?.unsubscribe(uri) ?? Effect.void, emptyResult)
}
