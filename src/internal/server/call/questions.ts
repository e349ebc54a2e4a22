/** What the server can ask a client, in the words of each revision, and how the answers read. */
import * as Effect from "effect/Effect"
import { Declined, InvalidParams, MissingClientCapability } from "../../../Errors.ts"
import { isObject, type JsonObject, objectOrEmpty } from "../../base/json.ts"
import { reject } from "../../dispatch/failure.ts"
import { sampledBlockFor } from "../../protocol/content.ts"
import { formSchemaFor } from "../../protocol/forms.ts"
import type { ClientInfo } from "../../protocol/peer.ts"
import { has, isStateless, newest } from "../../protocol/revision.ts"
import type { Codec } from "../../schema/codec.ts"
import { decodeLeniently } from "../../schema/compile.ts"

/** The method of a form that a task stores for the application. No client is ever sent it. */
export const applicationForm = "application/form"

export interface Question<A> {
  readonly method: "elicitation/create" | "sampling/createMessage" | "roots/list" | typeof applicationForm
  readonly params: JsonObject
  readonly read: (answer: JsonObject, maxDepth: number) => Effect.Effect<A, Declined | InvalidParams>
}

/** A question for this peer, once its schema has been compiled. */
export type Prepared<A> = (peer: ClientInfo) => Effect.Effect<Question<A>, MissingClientCapability>

const needs = (
  able: boolean,
  capability: MissingClientCapability["capability"]
): Effect.Effect<void, MissingClientCapability> =>
  able ? Effect.void : Effect.fail(new MissingClientCapability({ capability }))

const invalidAnswer = (problem: string): Effect.Effect<never, InvalidParams> =>
  reject(new InvalidParams({ message: `The client's answer is invalid: ${problem}` }))

export const readAnswer = <A>(
  question: Question<A>,
  answer: unknown,
  maxDepth: number
): Effect.Effect<A, Declined | InvalidParams> =>
  isObject(answer) ? question.read(answer, maxDepth) : invalidAnswer("it must be an object")

const accepted = ({ action }: JsonObject): Effect.Effect<void, Declined | InvalidParams> => {
  if (action === "accept") return Effect.void
  if (action === "decline" || action === "cancel") return Effect.fail(new Declined({ action }))
  return invalidAnswer('"action" must be "accept", "decline" or "cancel"')
}

export const form =
  (message: string, compiled: Effect.Effect<Codec>): Prepared<unknown> =>
  ({ revision, can }) =>
    Effect.map(Effect.andThen(needs(can.form, "elicitation.form"), compiled), (codec) => ({
      method: "elicitation/create",
      params: {
        mode: has(revision, "urlAsks") ? "form" : undefined,
        message,
        requestedSchema: formSchemaFor(revision, codec.json)
      },
      read: (answer, maxDepth) =>
        Effect.flatMap(accepted(answer), () =>
          Effect.catchEager(decodeLeniently(codec, answer.content ?? {}, maxDepth), (miss) =>
            invalidAnswer(miss.message)
          )
        )
    }))

/** The same form for the application, whatever the task's client can do. */
export const toApplication =
  <A>(prepared: Prepared<A>): Prepared<A> =>
  (peer) =>
    Effect.map(prepared({ ...peer, revision: newest, can: { ...peer.can, form: true } }), (question) => ({
      ...question,
      method: applicationForm
    }))

export const url =
  (message: string, target: string): Prepared<void> =>
  ({ revision, can }) =>
    Effect.map(needs(can.url, "elicitation.url"), () => ({
      method: "elicitation/create",
      params: {
        mode: "url",
        message,
        url: new URL(target).href,
        elicitationId: isStateless(revision) ? undefined : crypto.randomUUID()
      },
      read: accepted
    }))

/** What the client's model wrote. */
export interface Completion {
  /** Its text blocks, joined. */
  readonly text: string
  /** Every block, as the client sent it: text, image, audio or `tool_use`. */
  readonly content: ReadonlyArray<JsonObject>
  readonly model: string
  readonly stopReason: string | undefined
}

const readCompletion = ({ content, model, stopReason }: JsonObject): Effect.Effect<Completion, InvalidParams> => {
  const blocks: ReadonlyArray<unknown> = [content].flat()
  const isBlock = (block: unknown): block is JsonObject =>
    isObject(block) && typeof block.type === "string" && (block.type !== "text" || typeof block.text === "string")
  if (!blocks.every(isBlock)) return invalidAnswer('"content" must be content blocks')
  if (typeof model !== "string") return invalidAnswer('"model" must be a string')
  return Effect.succeed({
    text: blocks.map((block) => (block.type === "text" ? block.text : "")).join(""),
    content: blocks,
    model,
    stopReason: typeof stopReason === "string" ? stopReason : undefined
  })
}

const isToolBlock = (block: unknown): boolean =>
  isObject(block) && (block.type === "tool_use" || block.type === "tool_result")

export const model =
  (
    messages: ReadonlyArray<{ readonly role: string; readonly content: unknown }>,
    rest: JsonObject
  ): Prepared<Completion> =>
  ({ revision, can }) => {
    const hasToolBlocks = ({ content }: (typeof messages)[number]): boolean => [content].flat().some(isToolBlock)
    const usesTools = (rest.tools ?? rest.toolChoice) !== undefined || messages.some(hasToolBlocks)
    const able = Effect.andThen(needs(can.model, "sampling"), needs(can.modelTools || !usesTools, "sampling.tools"))
    // Only a client that takes tools is sure to take several blocks in one message.
    const worded = messages.flatMap(({ role, content }) => {
      const blocks = [content].flat().map((block) => sampledBlockFor(revision, block))
      return (can.modelTools && Array.isArray(content) ? [blocks] : blocks).map((each) => ({ role, content: each }))
    })
    return Effect.as(able, {
      method: "sampling/createMessage",
      params: { ...rest, messages: worded },
      read: readCompletion
    })
  }

/** A folder or file that the client has opened. */
export interface Root {
  readonly uri: string
  readonly name: string | undefined
}

const readRoots = (answer: JsonObject): Effect.Effect<ReadonlyArray<Root>, InvalidParams> => {
  const roots = Array.isArray(answer.roots) ? answer.roots.map(objectOrEmpty) : undefined
  if (!roots?.every(({ uri }) => typeof uri === "string"))
    return invalidAnswer('"roots" must be a list, each with a "uri"')
  return Effect.succeed(
    roots.map(({ uri, name }) => ({ uri: uri as string, name: typeof name === "string" ? name : undefined }))
  )
}

export const roots: Prepared<ReadonlyArray<Root>> = ({ can }) =>
  Effect.as(needs(can.roots, "roots"), { method: "roots/list", params: {}, read: readRoots })
