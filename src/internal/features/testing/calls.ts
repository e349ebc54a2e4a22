/** `tools/call`, with the tool's own schemas between the test and the wire. */
import * as Effect from "effect/Effect"
import * as Schema from "effect/Schema"
import type { Tool } from "../../../Tool.ts"
import { isObject, type JsonObject, objectOrEmpty, parseOrUndefined } from "../../base/json.ts"
import { has, type Revision } from "../../protocol/revision.ts"
import type { AnySchema } from "../../schema/codec.ts"
import { compile } from "../../schema/compile.ts"
import type { RpcError } from "../../client/errors.ts"
import type { RequestOptions, TestSession } from "./session.ts"

interface Called {
  readonly isError: boolean
  readonly text: string
  readonly content: ReadonlyArray<JsonObject>
  readonly output: unknown
  readonly _meta: JsonObject | undefined
}

/** Spells dates, bytes and the like as JSON. Whether the arguments are right is for the server to say. */
const toWire = (schema: unknown, input: unknown): Effect.Effect<unknown> => {
  if (!Schema.isSchema(schema)) return Effect.succeed(input)
  const encode = Schema.encodeUnknownEffect(Schema.toCodecJson(Schema.toEncoded(schema)), { disableChecks: true })
  return Effect.orElseSucceed(encode(input), () => input)
}

/** Before 2025-06-18, all that is left of the structured content is its JSON text, if the handler wrote no other. */
const structuredIn = (revision: Revision, { isError, text, output }: Called): unknown =>
  isError || has(revision, "structuredContent") ? output : parseOrUndefined(text)

const outputOf = Effect.fnUntraced(function* (schema: AnySchema, revision: Revision, called: Called) {
  const sent = structuredIn(revision, called)
  if (sent === undefined) return undefined
  const { json } = yield* compile(schema, "output", false)
  const value = json.type === "object" || has(revision, "anyStructuredContent") ? sent : objectOrEmpty(sent).result
  // What a Standard Schema gives is what is sent.
  return Schema.isSchema(schema) ? yield* (yield* compile(schema, "input", false)).convert(value) : value
}, Effect.orDie)

export const callTool = (
  { request, revision }: TestSession,
  tool: Tool<unknown> | string,
  input: JsonObject = {},
  options?: RequestOptions
): Effect.Effect<Called, RpcError> =>
  Effect.gen(function* () {
    const named = typeof tool === "string" ? { name: tool, input: undefined, output: undefined } : tool
    const result = yield* request(
      "tools/call",
      { name: named.name, arguments: yield* toWire(named.input, input) },
      options
    )
    const content = result.content as ReadonlyArray<JsonObject>
    const called: Called = {
      isError: result.isError === true,
      text: content.flatMap((block) => (block.type === "text" ? [block.text as string] : [])).join("\n"),
      content,
      output: result.structuredContent,
      _meta: isObject(result._meta) ? result._meta : undefined
    }
    if (named.output === undefined) return called
    return { ...called, output: yield* outputOf(named.output as AnySchema, revision, called) }
  })
