/** Asks the user before a tool with `needsApproval` runs. */
import * as AiTool from "effect/ai/Tool"
import * as Context from "effect/Context"
import * as Effect from "effect/Effect"
import * as AST from "effect/SchemaAST"
import type * as Ask from "../../../Ask.ts"
import type { Call } from "../../../Call.ts"
import { objectOrEmpty } from "../../base/json.ts"
import { askApproval, wasAsked } from "../../server/call/approval.ts"

const key = "approval"

/** The arguments as JSON. A key that the schema drops, such as a made-up `dryRun`, would only mislead the user. */
const argumentsOf = (tool: AiTool.Any, params: unknown, call: Call): Array<[string, unknown]> => {
  const ast = AST.toEncoded(tool.parametersSchema.ast)
  // With no fields of its own to go by, the decoded value is plain JSON already.
  if (AST.isUnknown(tool.parametersSchema.ast) || tool.parametersSchema === AiTool.EmptyParams) {
    return Object.entries(objectOrEmpty(params))
  }
  const sent = Object.entries(call.arguments)
  if (!AST.isObjects(ast) || ast.indexSignatures.length > 0) return sent
  return sent.filter(([given]) => ast.propertySignatures.some(({ name }) => name === given))
}

const isNeeded = ({ needsApproval = false }: AiTool.Any, params: unknown, call: Call): Effect.Effect<boolean> => {
  if (typeof needsApproval === "boolean") return Effect.succeed(needsApproval)
  if (wasAsked(key, call)) return Effect.succeed(true)
  const needed = needsApproval(params, { toolCallId: crypto.randomUUID(), messages: [] })
  return Effect.isEffect(needed) ? needed : Effect.succeed(needed)
}

/** Succeeds if the tool may run. */
export const approve: (tool: AiTool.Any, params: unknown, call: Call) => Effect.Effect<void, Ask.AskError, Call> =
  Effect.fnUntraced(function* (tool: AiTool.Any, params: unknown, call: Call) {
    if (!(yield* isNeeded(tool, params, call))) return
    const title = Context.getOrUndefined(tool.annotations, AiTool.Title) ?? tool.name
    yield* askApproval(key, `Run ${title}?`, argumentsOf(tool, params, call))
  })
