/** What the model is told of the success or failure of an `effect/ai` tool. */
import * as AiError from "effect/ai/AiError"
import type { FilePart, ToolModelOutputPart } from "effect/ai/Prompt"
import type * as AiTool from "effect/ai/Tool"
import * as Cause from "effect/Cause"
import * as Effect from "effect/Effect"
import * as Schema from "effect/Schema"
import * as AST from "effect/SchemaAST"
import * as Content from "../../../Content.ts"
import { ToolError } from "../../../Errors.ts"
import * as Tool from "../../../Tool.ts"
import { isObject, toJson } from "../../base/json.ts"
import { soleFailure } from "../../dispatch/failure.ts"
import { toBase64 } from "../../protocol/content.ts"
import { holdsRedacted, withRedactedHidden } from "../../schema/redacted.ts"

export type ModelOutput = ReadonlyArray<ToolModelOutputPart>

/** The services that a schema needs are part of its tool's requirements. */
const encoderOf = (schema: Schema.Top): ((value: unknown) => Effect.Effect<unknown, unknown>) =>
  Schema.encodeUnknownEffect(Schema.toCodecJson(schema as Schema.Codec<unknown>))

const asText = (encoded: unknown): string => (typeof encoded === "string" ? encoded : toJson(encoded))

const blockOfFile = ({ data, mediaType: mimeType, fileName: name = "file" }: FilePart): Content.Content => {
  // Text that is no URL is base64, which has no colon.
  const inline = data instanceof Uint8Array ? data : toBase64(String(data))
  if (typeof inline === "string" && inline.includes(":")) return Content.link({ uri: inline, name, mimeType })
  if (mimeType.startsWith("image/")) return Content.image({ data: inline, mimeType })
  if (mimeType.startsWith("audio/")) return Content.audio({ data: inline, mimeType })
  return Content.resource({ uri: `attachment:${encodeURIComponent(name)}`, mimeType, blob: inline })
}

const blocksOf = (parts: ModelOutput | undefined): Tool.Blocks | undefined =>
  parts?.map((part) => (part.type === "text" ? part.text : blockOfFile(part)))

const isNothing = (ast: AST.AST): boolean => AST.isVoid(ast) || AST.isUndefined(ast) || AST.isNever(ast)
const isAnything = (ast: AST.AST): boolean => AST.isUnknown(ast) || AST.isAny(ast)
const isText = (ast: AST.AST): boolean =>
  AST.isString(ast) ||
  AST.isTemplateLiteral(ast) ||
  (AST.isLiteral(ast) && typeof ast.literal === "string") ||
  (AST.isUnion(ast) && ast.types.every(isText))

interface Success {
  /** Absent where a schema would tell the model nothing: for no result, plain text, and anything at all. */
  readonly output: Schema.Top | undefined
  /** A preliminary result as the message of a progress notification. */
  readonly preview: (value: unknown) => Effect.Effect<string | undefined>
  readonly result: (value: unknown, parts: ModelOutput | undefined) => Effect.Effect<Tool.Result, unknown>
}

export const successOf = ({ successSchema: schema }: AiTool.Any): Success => {
  const ast = AST.toEncoded(schema.ast)
  const encodeValue = encoderOf(schema)
  const encode = (value: unknown): Effect.Effect<unknown, unknown> =>
    isNothing(ast) || (isAnything(ast) && value === undefined) ? Effect.undefined : encodeValue(value)
  // As an output, a schema with a `Redacted` is refused at the start.
  const output = (isNothing(ast) || isAnything(ast) || isText(ast)) && !holdsRedacted(schema) ? undefined : schema
  return {
    output,
    preview: (value) => Effect.match(encode(value), { onSuccess: asText, onFailure: () => undefined }),
    result: (value, parts) => {
      const content = blocksOf(parts)
      if (output !== undefined) return Effect.succeed(Tool.result({ content, structuredContent: value }))
      return Effect.map(encode(value), (encoded) =>
        encoded === undefined || isObject(encoded)
          ? Tool.result({ content, structuredContent: encoded })
          : Tool.result({ content: content ?? asText(encoded) })
      )
    }
  }
}

/** Any handler may fail with these, whatever it declares, and they can quote a request to a provider. */
const isInternal = (error: unknown): boolean =>
  AiError.isAiError(error) || AiError.isAiErrorReason(error) || Schema.isSchemaError(error)

/** Turns a declared failure into a `ToolError`, and leaves every other cause as it is. */
export const failureOf = ({
  failureSchema,
  failureMode
}: AiTool.Any): ((cause: Cause.Cause<unknown>) => Effect.Effect<never, unknown>) => {
  const isDeclared = Schema.is(failureSchema)
  const encode = encoderOf(withRedactedHidden(failureSchema))
  return (cause) => {
    const error = soleFailure(cause)
    const shown = Cause.hasFails(cause) && !Cause.hasDies(cause) && error !== undefined && !isInternal(error)
    if (!shown || !isDeclared(error)) return Effect.failCause(cause)
    // Only in "return" mode has the author meant every field for a model.
    const worded = failureMode === "error" && error instanceof Error && error.message !== ""
    const text = worded ? Effect.succeed(error.message) : Effect.map(encode(error), asText)
    return Effect.flatMap(text, (message) => new ToolError({ message, cause: error }))
  }
}
