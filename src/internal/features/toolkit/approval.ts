/** Asks the user before a tool with `needsApproval` runs. */
import * as AiTool from "effect/ai/Tool"
import * as Context from "effect/Context"
import * as Effect from "effect/Effect"
import * as Schema from "effect/Schema"
import * as AST from "effect/SchemaAST"
import * as Ask from "../../../Ask.ts"
import type { Call } from "../../../Call.ts"
import { Declined } from "../../../Errors.ts"
import { cut, objectOrEmpty, oneLine } from "../../base/json.ts"
import type { RequestPort } from "../../server/call/request.ts"

const key = "approval"
const schema = Schema.Struct({ approve: Schema.Boolean.annotate({ title: "Approve" }) })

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

/** Each argument is cut short by itself, so that a long one cannot push another out of sight. */
const questionFor = (tool: AiTool.Any, params: unknown, call: Call): string => {
  const lines = argumentsOf(tool, params, call).map(([name, value]) =>
    oneLine(`${cut(name, 64)}: ${cut(JSON.stringify(value), 1000)}`)
  )
  return [`Run ${Context.getOrUndefined(tool.annotations, AiTool.Title) ?? tool.name}?`, ...lines].join("\n")
}

const isNeeded = ({ needsApproval = false }: AiTool.Any, params: unknown, call: Call): Effect.Effect<boolean> => {
  if (typeof needsApproval === "boolean") return Effect.succeed(needsApproval)
  // On a retry the function may say otherwise than it did, and a no must still count.
  if (key in objectOrEmpty((call as RequestPort).context.request.params.inputResponses)) return Effect.succeed(true)
  const needed = needsApproval(params, { toolCallId: crypto.randomUUID(), messages: [] })
  return Effect.isEffect(needed) ? needed : Effect.succeed(needed)
}

/** Succeeds if the tool may run. */
export const approve: (tool: AiTool.Any, params: unknown, call: Call) => Effect.Effect<void, Ask.AskError, Call> =
  Effect.fnUntraced(function* (tool: AiTool.Any, params: unknown, call: Call) {
    if (!(yield* isNeeded(tool, params, call))) return
    const answer = yield* Ask.form(key, { message: questionFor(tool, params, call), schema })
    if (!answer.approve) yield* new Declined({ action: "decline" })
  })
