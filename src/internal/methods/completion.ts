/** `completion/complete`. */
import * as Effect from "effect/Effect"
import { CurrentCall, within } from "../call.ts"
import { asEffect, asItem, isVisible } from "../catalog/entry.ts"
import type { Task } from "../dispatch/contract.ts"
import { withinOutputLimit } from "../dispatch/output.ts"
import type { Completer } from "../item.ts"
import { objectOrEmpty, own, quote } from "../json.ts"
import { resultOf } from "../protocol/messages.ts"
import { type Env, invalidParams, type Run } from "./env.ts"
import { explainAsError } from "./explain.ts"

/** The protocol's bound on one reply. */
const maxValues = 100

export const complete = (env: Env, task: Task): Run => {
  const { params } = task.request
  const ref = objectOrEmpty(params.ref)
  const { name, value } = objectOrEmpty(params.argument)
  const isPrompt = ref.type === "ref/prompt"
  const key = isPrompt ? ref.name : ref.type === "ref/resource" ? ref.uri : undefined
  if (typeof key !== "string") return invalidParams('"ref" must name a prompt or a resource template')
  if (typeof name !== "string" || typeof (value ?? "") !== "string") {
    return invalidParams('"argument" must have a "name" and a "value", both strings')
  }
  const { prompts, templates, resources } = env.catalog.shelves
  const entry = isPrompt ? prompts.get(key) : (templates.get(key) ?? resources.get(key))
  const others = Object.entries(objectOrEmpty(objectOrEmpty(params.context).arguments)).filter(
    (other): other is [string, string] => typeof other[1] === "string"
  )

  const suggest = Effect.fnUntraced(function* () {
    if (entry === undefined || !(yield* isVisible(entry))) {
      return yield* invalidParams(`Unknown ${isPrompt ? "prompt" : "resource template"}: ${quote(key)}`)
    }
    const completer = own(objectOrEmpty("complete" in entry && entry.complete), name) as Completer<never> | undefined
    const all = completer
      ? yield* asItem(entry, asEffect(completer((value ?? "") as string, Object.fromEntries(others))))
      : []
    const completion = { values: all.slice(0, maxValues), total: all.length, hasMore: all.length > maxValues }
    return yield* withinOutputLimit(resultOf({ completion }), env.config.limits)
  })
  const call = new CurrentCall(env, task, key)
  return explainAsError(within(call, suggest), call)
}
