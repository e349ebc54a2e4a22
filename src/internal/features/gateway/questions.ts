/** An upstream's questions and notifications, in the words of the client's revision. */
import * as Effect from "effect/Effect"
import { codes, MissingClientCapability } from "../../../Errors.ts"
import { isObject, type JsonObject, objectOrEmpty } from "../../base/json.ts"
import { model, type Prepared, type Question } from "../../server/call/questions.ts"
import { RpcError } from "../../client/errors.ts"
import type { ServerRequest } from "../../client/incoming.ts"
import { formSchemaFor } from "../../protocol/forms.ts"
import type { ClientInfo } from "../../protocol/peer.ts"
import { has, isStateless } from "../../protocol/revision.ts"
import { repair } from "../../schema/repair.ts"

type Worded = ReturnType<Prepared<JsonObject>>

const asked = (method: Question<unknown>["method"], params: JsonObject): Question<JsonObject> => ({
  method,
  params,
  read: (answer) => Effect.succeed(answer)
})

const lacks = (capability: MissingClientCapability["capability"]): Worded =>
  Effect.fail(new MissingClientCapability({ capability }))

/** A schema that is no form in any revision is the client's to refuse. */
const simplerForm = ({ revision }: ClientInfo, params: JsonObject): Worded => {
  const schema = objectOrEmpty(params.requestedSchema)
  return Effect.try(() => formSchemaFor(revision, schema)).pipe(
    Effect.orElseSucceed(() => schema),
    Effect.map((requestedSchema) => ({
      ...asked("elicitation/create", { ...params, mode: undefined, requestedSchema }),
      read: (answer, maxDepth) =>
        Effect.succeed(
          isObject(answer.content) ? { ...answer, content: repair(schema, answer.content, maxDepth) } : answer
        )
    }))
  )
}

const elicitation = (peer: ClientInfo, params: JsonObject): Worded => {
  const { can, revision } = peer
  if (params.mode === "url") {
    const elicitationId = isStateless(revision) ? undefined : (params.elicitationId ?? crypto.randomUUID())
    return can.url
      ? Effect.succeed(asked("elicitation/create", { ...params, elicitationId }))
      : lacks("elicitation.url")
  }
  if (!can.form) return lacks("elicitation.form")
  return has(revision, "richForms") ? Effect.succeed(asked("elicitation/create", params)) : simplerForm(peer, params)
}

const sampling = (peer: ClientInfo, params: JsonObject): Worded => {
  const messages = (Array.isArray(params.messages) ? params.messages : []) as Parameters<typeof model>[0]
  if (!messages.every(isObject))
    return peer.can.model ? Effect.succeed(asked("sampling/createMessage", params)) : lacks("sampling")
  const takesAsItIs = has(peer.revision, "samplingTools")
  return Effect.map(model(messages, params)(peer), (worded) =>
    asked(worded.method, takesAsItIs ? params : worded.params)
  )
}

const wordings = new Map<string, (peer: ClientInfo, params: JsonObject) => Worded>([
  ["elicitation/create", elicitation],
  ["sampling/createMessage", sampling],
  ["roots/list", ({ can }, params) => (can.roots ? Effect.succeed(asked("roots/list", params)) : lacks("roots"))]
])

export const noSuchMethod = (): RpcError => new RpcError({ code: codes.MethodNotFound, message: "Method not found" })

export const prepare = ({ method, params }: ServerRequest): Effect.Effect<Prepared<JsonObject>, RpcError> => {
  const word = wordings.get(method)
  return word === undefined ? Effect.fail(noSuchMethod()) : Effect.succeed((peer) => word(peer, params))
}

/** What the upstream is told of a question that got no answer. An ask fails only with errors that are worded for a peer. */
export const unanswered = (error: unknown): RpcError =>
  new RpcError({
    code: error instanceof MissingClientCapability ? codes.MethodNotFound : codes.Internal,
    message: error instanceof Error ? error.message : "The client did not answer the request"
  })
