/** `completion/complete`. */
import * as Eager from "../../base/eager.ts"
import { invalidParams } from "../../dispatch/failure.ts"
import { explainAsError, invoke } from "../invoke.ts"
import * as Effect from "effect/Effect"
import { type JsonObject, objectOrEmpty, own, quote } from "../../base/json.ts"
import { hasDotSegment } from "../../base/uri.ts"
import { RequestPort } from "../call/request.ts"
import { isKnown } from "../catalog/access.ts"
import { asItem } from "../catalog/entry.ts"
import type { Completer } from "../catalog/item.ts"
import type { RequestContext } from "../../dispatch/contract.ts"
import { withinOutputLimit } from "../../dispatch/output.ts"
import { resultOf } from "../../protocol/messages.ts"
import type { Run, ServerCore } from "../core.ts"

/** The protocol's bound on one reply. */
const maxValues = 100

/** No URI of a template has such a variable. What is being typed may end in a lone dot, which is the start of `.env`. */
const climbs = (typed: string, others: JsonObject): boolean =>
  [typed.replace(/(^|\/)\.$/, "$1"), ...Object.values(others).flat()].some(
    (value) => typeof value === "string" && hasDotSegment(value)
  )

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
  const { prompts, templates, resources } = core.catalog.seenBy(context)
  const entry = isPrompt ? prompts.get(key) : (templates.get(key) ?? resources.get(key))
  const typed = (value ?? "") as string
  const given = objectOrEmpty(objectOrEmpty(params.context).arguments)
  const others = Object.entries(given).filter((other): other is [string, string] => typeof other[1] === "string")

  const suggest = Effect.fnUntraced(function* () {
    if (entry === undefined || !(yield* isKnown(entry))) {
      return yield* invalidParams(`Unknown ${isPrompt ? "prompt" : "resource template"}: ${quote(key)}`)
    }
    if (!isPrompt && climbs(typed, given)) return resultOf({ completion: { values: [], total: 0, hasMore: false } })
    if (entry.completion !== undefined) return yield* withinOutputLimit(yield* entry.completion(), core.limits)
    const completer = own(objectOrEmpty("complete" in entry && entry.complete), name) as Completer<never> | undefined
    const all = completer ? yield* asItem(entry, Eager.asEffect(completer(typed, Object.fromEntries(others)))) : []
    const completion = { values: all.slice(0, maxValues), total: all.length, hasMore: all.length > maxValues }
    return yield* withinOutputLimit(resultOf({ completion }), core.limits)
  })
  return invoke(core, new RequestPort(core, context, key), suggest, explainAsError)
}
