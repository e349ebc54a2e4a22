/** A test's answers to asks, put into the words of the protocol. */
import * as Effect from "effect/Effect"
import { isObject, type JsonObject, objectOrEmpty, own } from "../../base/json.ts"
import type { Question } from "../../client/session.ts"

type Given = string | JsonObject | ReadonlyArray<{ readonly uri: string; readonly name?: string | undefined }>

/**
 * For a form its fields, for a URL `"accept"`, and for either `"decline"` or `"cancel"`. For the model its text, or
 * fields of its result. For roots a list. A function gets the params of the question, each time that it is asked.
 */
export type Answer = Given | ((params: JsonObject) => Given | Promise<Given> | Effect.Effect<Given>)

const resultFor = (method: string, given: Given): JsonObject => {
  if (method === "roots/list") return { roots: given }
  if (method === "elicitation/create") return isObject(given) ? { action: "accept", content: given } : { action: given }
  return { role: "assistant", model: "test", ...(isObject(given) ? given : { content: { type: "text", text: given } }) }
}

export const labelKey = "sluice-mcp/ask"

export interface Label {
  readonly key: string
  /** The id of the request, as JSON text. */
  readonly request: string
}

/** Before 2026-07-28, a question does not say which key it has or which call sent it. The test client needs both. */
export const labelled = (params: JsonObject, key: string, request: string): JsonObject => ({
  ...params,
  _meta: { [labelKey]: { key, request } satisfies Label }
})

/** Before 2026-07-28 the key is in the label, which is no part of the question that a test sees. */
const keyed = ({ key, params }: Question): { readonly key: string; readonly params: JsonObject } => {
  if (key !== undefined) return { key, params }
  const { _meta, ...rest } = params
  return { key: (objectOrEmpty(_meta)[labelKey] as Label).key, params: rest }
}

export const answerFrom =
  (answers: Readonly<Record<string, Answer>>) =>
  (question: Question): Effect.Effect<JsonObject> =>
    Effect.suspend(() => {
      const { key, params } = keyed(question)
      // In 2026-07-28, the second use of a key is sent as `key#2`.
      const answer = (own(answers, key) ?? own(answers, key.replace(/#\d+$/, ""))) as Answer | undefined
      if (answer === undefined) return Effect.die(new Error(`The server asked "${key}", which is not in \`answers\``))
      const given = typeof answer === "function" ? answer(params) : answer
      const ready = Effect.isEffect(given)
        ? (given as Effect.Effect<Given>)
        : given instanceof Promise
          ? Effect.promise(() => given)
          : Effect.succeed(given)
      return Effect.map(ready, (value) => resultFor(question.method, value))
    })
