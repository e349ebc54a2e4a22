/** `prompts/get`. */
import * as Effect from "effect/Effect"
import type { Message } from "../../Prompt.ts"
import type { CurrentCall } from "../call.ts"
import { asEffect, asItem, isVisible } from "../catalog/entry.ts"
import type { PromptEntry } from "../catalog/prompts.ts"
import type { Route } from "../dispatch/contract.ts"
import { withinOutputLimit } from "../dispatch/output.ts"
import { isObject, type JsonObject, objectOrEmpty, quote } from "../json.ts"
import { blockFor, isContent } from "../protocol/content.ts"
import { resultOf } from "../protocol/messages.ts"
import type { Revision } from "../protocol/revision.ts"
import { decodeLeniently } from "../schema/compile.ts"
import { type Env, invalidParams, invoke } from "./env.ts"
import { explainAsError } from "./explain.ts"

/** Hosts send `""` for a box that the user left empty, so for an optional argument it means that there is none. */
const withoutBlanks = (args: unknown, { properties, required }: JsonObject): unknown => {
  if (!isObject(args)) return args
  const isBlank = ([key, value]: [string, unknown]): boolean =>
    value === "" &&
    Object.hasOwn(objectOrEmpty(properties), key) &&
    !(Array.isArray(required) && required.includes(key))
  return Object.fromEntries(Object.entries(args).filter((entry) => !isBlank(entry)))
}

const messageFor = (revision: Revision, message: Message): JsonObject => {
  if (typeof message === "string" || isContent(message)) return { role: "user", content: blockFor(revision, message) }
  const { role, content } = objectOrEmpty(message)
  if (role === "user" || role === "assistant") return { role, content: blockFor(revision, content) }
  throw new TypeError(
    `A prompt's message must be a string, a block from Content, or { role: "user" | "assistant", content }`
  )
}

/** The route to one prompt, or with no `named`, to the refusal of an unknown name. */
export const getRoute = (env: Env, named: PromptEntry | undefined): Route => {
  const { limits } = env.config
  const handle = Effect.fnUntraced(function* (call: CurrentCall) {
    const { params, peer } = call.task.request
    const prompt = env.catalog.shelves.prompts.get(call.name)
    if (prompt === undefined || !(yield* isVisible(prompt)))
      return yield* invalidParams(`Unknown prompt: ${quote(call.name)}`)
    const { input, options } = prompt
    const args = yield* Effect.catch(
      asItem(prompt, decodeLeniently(input, withoutBlanks(params.arguments ?? {}, input.json), limits.maxDepth)),
      (miss) => invalidParams(`Invalid arguments for ${quote(prompt.key)}: ${miss.message}`)
    )
    const returned = yield* asItem(prompt, asEffect(options.handler(args as JsonObject)))
    const messages = [returned].flat().map((message) => messageFor(peer.revision, message))
    return yield* withinOutputLimit(resultOf({ description: options.description, messages }), limits)
  })
  return {
    method: "prompts/get",
    target: named?.key,
    kind: "handler",
    run: (task) => invoke(env, task, "name", handle, explainAsError)
  }
}
