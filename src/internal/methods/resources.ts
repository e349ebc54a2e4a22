/** `resources/read`, and subscribing within a session. */
import * as Effect from "effect/Effect"
import { ResourceNotFound } from "../../Errors.ts"
import type { Contents, Part } from "../../Resource.ts"
import { CurrentCall, within } from "../call.ts"
import { asEffect, asItem } from "../catalog/entry.ts"
import { type Found, findResource } from "../catalog/resources.ts"
import type { Task } from "../dispatch/contract.ts"
import { withinOutputLimit } from "../dispatch/output.ts"
import type { JsonObject } from "../json.ts"
import { toBase64 } from "../protocol/content.ts"
import { emptyResult, resultOf } from "../protocol/messages.ts"
import { type Env, invalidParams, invoke, type Run } from "./env.ts"
import { explainAsError } from "./explain.ts"

const find = (env: Env, uri: string): Effect.Effect<Found, unknown> =>
  Effect.flatMap(findResource(env.catalog.shelves, uri), (found) =>
    found === undefined ? Effect.fail(new ResourceNotFound({ uri })) : Effect.succeed(found)
  )

const partsOf = (contents: Contents): ReadonlyArray<Part> =>
  typeof contents === "string"
    ? [{ text: contents }]
    : contents instanceof Uint8Array
      ? [{ blob: contents }]
      : [contents].flat()

const bodyOf = (part: Part): JsonObject => {
  if ("text" in part && typeof part.text === "string") return { text: part.text }
  if ("blob" in part) return { blob: toBase64(part.blob) }
  throw new TypeError("A resource's handler must return a string, a Uint8Array, or parts with `text` or `blob`")
}

export const read = (env: Env, task: Task): Run => {
  const handle = Effect.fnUntraced(function* (call: CurrentCall) {
    const { entry, variables } = yield* find(env, call.name)
    const contents = partsOf(yield* asItem(entry, asEffect(entry.read(variables)))).map((part) => ({
      uri: part.uri ?? call.name,
      mimeType: part.mimeType ?? entry.mimeType,
      ...bodyOf(part),
      _meta: part._meta
    }))
    // What was read with a user's answers is for that one request.
    const freshness = call.rounds === undefined ? entry.freshness : ({ ttlMs: 0, scope: "private" } as const)
    return yield* withinOutputLimit({ ...resultOf({ contents }), freshness }, env.config.limits)
  })
  return invoke(env, task, "uri", handle, explainAsError)
}

export const subscribe = (env: Env, task: Task): Run => {
  const { uri } = task.request.params
  if (typeof uri !== "string") return invalidParams('"uri" must be a string')
  const call = new CurrentCall(env, task, uri)
  const subscribed = within(call, () =>
    Effect.andThen(find(env, uri), () => task.source.session?.subscribe(uri) ?? Effect.void)
  )
  return explainAsError(Effect.as(subscribed, emptyResult), call)
}

export const unsubscribe = ({ request, source }: Task): Run => {
  const { uri } = request.params
  if (typeof uri !== "string") return invalidParams('"uri" must be a string')
  return Effect.as(source.session?.unsubscribe(uri) ?? Effect.void, emptyResult)
}
