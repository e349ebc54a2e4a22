/** `completion/complete`. */
import { arrayOrEmpty } from "../../base/arrays.ts"
import * as Eager from "../../base/eager.ts"
import { invalidParams } from "../../dispatch/failure.ts"
import { explainAsError, invoke } from "../invoke.ts"
import * as Effect from "effect/Effect"
import { type JsonObject, objectOrEmpty, own, quote } from "../../base/json.ts"
import { hasDotSegment } from "../../base/uri.ts"
import { fillerFor } from "../../base/uriTemplate.ts"
import { RequestPort } from "../call/request.ts"
import { asListed, isKnown } from "../catalog/access.ts"
import type { View } from "../catalog/collection.ts"
import { asItem } from "../catalog/entry.ts"
import type { Completer } from "../catalog/item.ts"
import { decisionOnRead, type TemplateEntry } from "../catalog/resources.ts"
import type { RequestContext } from "../../dispatch/contract.ts"
import { withinOutputLimit } from "../../dispatch/output.ts"
import { type Result, resultOf } from "../../protocol/messages.ts"
import type { Run, ServerCore } from "../core.ts"

/** The protocol's bound on one reply. */
const maxValues = 100

/** No URI of a template has such a variable. What is being typed may end in a lone dot, which is the start of `.env`. */
const climbs = (typed: string, others: JsonObject): boolean =>
  [typed.replace(/(^|\/)\.$/, "$1"), ...Object.values(others).flat()].some(
    (value) => typeof value === "string" && hasDotSegment(value)
  )

type Sift = (values: ReadonlyArray<string>) => Effect.Effect<ReadonlyArray<string>, unknown>

/** Leaves out the values of the variable `name` that, with the `others`, make a URI which `access` denies. */
const sifting =
  (view: View, template: TemplateEntry, name: string, others: JsonObject): Sift =>
  (values) =>
    Effect.flatMap(fillerFor(template.key), (fill) =>
      Effect.filter(values, (value) => {
        const uri = fill({ ...others, [name]: value })
        if (uri === undefined) return Effect.succeed(true)
        return Effect.map(asListed(uri, decisionOnRead(view, template, uri)), (decision) => decision !== "deny")
      })
    )

/** An upstream's `total` would count what is left out. */
const siftedReply = (reply: Result, sift: Sift): Run => {
  const { values, hasMore } = objectOrEmpty((JSON.parse(`{${reply.members}}`) as JsonObject).completion)
  const all = arrayOrEmpty(values).map(String)
  return Effect.map(sift(all), (some) =>
    some.length === all.length ? reply : resultOf({ completion: { values: some, hasMore } })
  )
}

export const complete = (core: ServerCore, context: RequestContext): Run => {
  const { params } = context.request
  const ref = objectOrEmpty(params.ref)
  const { name, value } = objectOrEmpty(params.argument)
  const isPrompt = ref.type === "ref/prompt"
  const key = isPrompt ? ref.name : ref.type === "ref/resource" ? ref.uri : undefined
  if (typeof key !== "string") return invalidParams('"ref" must name a prompt or a resource template')
  if (typeof name !== "string" || typeof (value ?? "") !== "string") {
    return invalidParams('"argument" must have a "name" and a "value", both strings')
  }
  const view = core.catalog.seenBy(context)
  const { prompts, templates, resources } = view
  const entry = isPrompt ? prompts.get(key) : (templates.get(key) ?? resources.get(key))
  const typed = (value ?? "") as string
  const given = objectOrEmpty(objectOrEmpty(params.context).arguments)
  const others = Object.fromEntries(
    Object.entries(given).filter((other): other is [string, string] => typeof other[1] === "string")
  )
  const template = isPrompt ? undefined : templates.get(key)
  const sift = template?.guard && sifting(view, template, name, others)

  const suggest = Effect.fnUntraced(function* () {
    if (entry === undefined || !(yield* isKnown(entry))) {
      return yield* invalidParams(`Unknown ${isPrompt ? "prompt" : "resource template"}: ${quote(key)}`)
    }
    if (!isPrompt && climbs(typed, given)) return resultOf({ completion: { values: [], total: 0, hasMore: false } })
    if (entry.completion !== undefined) {
      const reply = yield* entry.completion()
      return yield* withinOutputLimit(sift ? yield* siftedReply(reply, sift) : reply, core.limits)
    }
    const completer = own(objectOrEmpty("complete" in entry && entry.complete), name) as Completer<never> | undefined
    const suggested = completer ? yield* asItem(entry, Eager.asEffect(completer(typed, { ...others }))) : []
    const all = sift ? yield* sift(suggested) : suggested
    const completion = { values: all.slice(0, maxValues), total: all.length, hasMore: all.length > maxValues }
    return yield* withinOutputLimit(resultOf({ completion }), core.limits)
  })
  return invoke(core, new RequestPort(core, context, key), suggest, explainAsError)
}
