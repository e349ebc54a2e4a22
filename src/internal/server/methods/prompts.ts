/** `prompts/get`. */
import * as Eager from "../../base/eager.ts"
import * as Effect from "effect/Effect"
import type { Message } from "../../../Prompt.ts"
import { isObject, type JsonObject, objectOrEmpty, quote } from "../../base/json.ts"
import { Mistake } from "../../base/mistake.ts"
import type { RequestPort } from "../call/request.ts"
import { isVisible } from "../catalog/access.ts"
import { asItem } from "../catalog/entry.ts"
import type { PromptEntry } from "../catalog/prompts.ts"
import type { RequestContext } from "../../dispatch/contract.ts"
import { invalidParams } from "../../dispatch/failure.ts"
import { withinOutputLimit } from "../../dispatch/output.ts"
import { blockFor, isContent } from "../../protocol/content.ts"
import { ForwardedResult } from "../../protocol/forwarded.ts"
import { resultOf } from "../../protocol/messages.ts"
import type { Revision } from "../../protocol/revision.ts"
import { decodeLeniently } from "../../schema/compile.ts"
import { roundedArgument } from "../arguments.ts"
import type { Run, ServerCore } from "../core.ts"
import { explainAsError, invoke, withPort } from "../invoke.ts"
import { afterCheck, permitsUse } from "../permission.ts"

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
  throw new Mistake(
    `A prompt's message must be a string, a block from Content, or { role: "user" | "assistant", content }`
  )
}

const getThrough = Effect.fnUntraced(function* (
  core: ServerCore,
  prompt: PromptEntry | undefined,
  port: RequestPort,
  isAllowed: boolean
) {
  if (prompt === undefined || !isAllowed || !(yield* isVisible(prompt))) {
    port.isRefused = true
    if (prompt !== undefined) port.verdict = "denied"
    return yield* invalidParams(`Unknown prompt: ${quote(port.name)}${core.catalog.excuseFor(port.name, port.context)}`)
  }
  const { input, options } = prompt
  const { request } = port.context
  const sent = request.params.arguments ?? {}
  const decoded =
    (prompt.isForwarded ? undefined : roundedArgument(request, sent)) ??
    decodeLeniently(input, withoutBlanks(sent, input.json), core.limits.maxDepth, {
      blanks: "any",
      refused: "doubtful"
    })
  const args = yield* Effect.catch(asItem(prompt, decoded), (miss) =>
    invalidParams(`Invalid arguments for ${quote(prompt.key)}: ${miss.message}`)
  )
  const returned = yield* asItem(prompt, Eager.asEffect(options.handler(args as JsonObject)))
  if (returned instanceof ForwardedResult) return yield* withinOutputLimit(returned.asMessages(port.revision), port)
  const messages = [returned].flat().map((message) => messageFor(port.revision, message))
  return yield* withinOutputLimit(resultOf({ description: options.description, messages }), port)
})

export const getPrompt = (core: ServerCore, context: RequestContext): Run => {
  const { name } = context.request.params
  if (typeof name !== "string") return invalidParams('"name" must be a string')
  const prompt = core.catalog.seenBy(context).prompts.get(name)
  return withPort(core, context, name, (port) => {
    const get = (isAllowed: boolean): Run =>
      invoke(core, port, () => getThrough(core, prompt, port, isAllowed), explainAsError)
    return prompt?.guard === undefined
      ? get(true)
      : afterCheck(
          port,
          () => Effect.flatMap(prompt.guard!.decision, (decision) => permitsUse(core, port, prompt, decision)),
          explainAsError,
          get
        )
  })
}
