/**
 * One `effect/ai` tool as one of ours. Its handler is called directly: the toolkit's own `handle` would decode the
 * arguments a second time, and queue preliminary results without a bound.
 */
import * as AiTool from "effect/ai/Tool"
import type { HandlerContext } from "effect/ai/Toolkit"
import * as Context from "effect/Context"
import * as Effect from "effect/Effect"
import * as Schema from "effect/Schema"
import * as AST from "effect/SchemaAST"
import { Call } from "../../../Call.ts"
import * as Tool from "../../../Tool.ts"
import type { Policy } from "../options.ts"
import type { AnySchema } from "../../schema/codec.ts"
import { approve } from "./approval.ts"
import { failureOf, type ModelOutput, successOf } from "./outcome.ts"

const inputOf = (tool: AiTool.Any): AnySchema | undefined => {
  const { parametersSchema: schema } = tool
  if (AiTool.isDynamic(tool) && tool.jsonSchema !== undefined) return tool.jsonSchema
  // `EmptyParams` forbids every key, and some hosts add their own.
  if (schema === AiTool.EmptyParams || AST.isVoid(schema.ast)) return Schema.Struct({})
  return AST.isUnknown(schema.ast) || AST.isAny(schema.ast) ? undefined : schema
}

const hintsOf = ({ annotations }: AiTool.Any): Tool.Annotations => {
  const readOnlyHint = Context.get(annotations, AiTool.Readonly)
  return {
    title: Context.getOrUndefined(annotations, AiTool.Title),
    readOnlyHint,
    destructiveHint: !readOnlyHint && Context.get(annotations, AiTool.Destructive),
    idempotentHint: Context.get(annotations, AiTool.Idempotent),
    openWorldHint: Context.get(annotations, AiTool.OpenWorld)
  }
}

export const adapt = (tool: AiTool.Any, policy: Policy<unknown> = {}): Tool.Tool => {
  const Handler = Context.Service<AiTool.Handler<string>>(tool.id)
  const input = inputOf(tool)
  const success = successOf(tool)
  const explain = failureOf(tool)

  const handler = Effect.fnUntraced(function* (decoded: unknown) {
    const call = yield* Call
    const { context: built, handler: run } = yield* Handler
    const params = AST.isVoid(tool.parametersSchema.ast) ? undefined : decoded
    yield* approve(tool, params, call)

    let steps = 0
    let modelOutput: ModelOutput | undefined
    const context: HandlerContext<AiTool.Any> = {
      preliminary: (value) => Effect.map(success.preview(value), (text) => call.report(++steps, undefined, text)),
      modelOutput: (parts) => Effect.sync(() => void (modelOutput = parts))
    }
    const value: unknown = yield* Effect.suspend(() => run(params, context)).pipe(
      Effect.updateContext((request: Context.Context<never>) => Context.merge(built, request)),
      Effect.catchCause(explain)
    )
    return yield* success.result(value, modelOutput ?? tool.toModelOutput?.(value))
  })

  // What it needs is in the type of `Toolkit.tools`.
  return Tool.make<AnySchema, Schema.Top, unknown, unknown>(tool.name, {
    ...policy,
    title: Context.getOrUndefined(tool.annotations, AiTool.Title),
    description: AiTool.getDescription(tool),
    annotations: hintsOf(tool),
    _meta: Context.getOrUndefined(tool.annotations, AiTool.Meta),
    ...(input && { input }),
    ...(success.output && { output: success.output }),
    strict: AiTool.getStrictMode(tool),
    handler
  }) as Tool.Tool
}
