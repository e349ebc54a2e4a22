/** The client's side of each revision: a handshake or `_meta`, and asks as requests or as rounds. */
import * as Effect from "effect/Effect"
import * as Queue from "effect/Queue"
import type * as Scope from "effect/Scope"
import type { Server } from "../../Server.ts"
import type { JsonObject } from "../json.ts"
import type { Abilities } from "../protocol/peer.ts"
import { isRevision, isStateless, metaKeys, type Revision, revisions } from "../protocol/revision.ts"
import { type Answer, answerFrom, type Question } from "./answers.ts"
import { Connection, type Notification, type RpcError } from "./connection.ts"

/** What any request may bring. */
export interface RequestOptions {
  /** By the key of the ask. An ask that has none here is a defect. */
  readonly answers?: Readonly<Record<string, Answer>> | undefined
  readonly _meta?: JsonObject | undefined
}

export interface Session {
  readonly revision: Revision
  readonly request: (
    method: string,
    params?: JsonObject,
    options?: RequestOptions
  ) => Effect.Effect<JsonObject, RpcError>
  readonly listen: (uris?: ReadonlyArray<string>) => Effect.Effect<void, RpcError>
  readonly notifications: Queue.Dequeue<Notification>
}

const clientInfo = { name: "sluice-mcp/Testing", version: "1" }
/** A handler whose question changes with every run would be asked for ever. */
const maxRounds = 100

const capabilitiesOf = (can: Partial<Abilities>): JsonObject => {
  const { form = true, url = true, model = true, modelTools = true, roots = true } = can
  const when = (able: boolean, value: JsonObject = {}): JsonObject | undefined => (able ? value : undefined)
  return {
    elicitation: when(form || url, { form: when(form), url: when(url) }),
    sampling: when(model, { tools: when(modelTools) }),
    roots: when(roots)
  }
}

const requestIn = (connection: Connection, standing: JsonObject): Session["request"] =>
  Effect.fnUntraced(function* (method: string, params: JsonObject = {}, options: RequestOptions = {}) {
    const answer = answerFrom(options.answers ?? {})
    const _meta = { ...standing, ...(params._meta as JsonObject | undefined), ...options._meta }
    let retry = {}
    for (let round = 0; round < maxRounds; round++) {
      const result = yield* connection.exchange(method, { ...params, ...retry, _meta }, answer)
      if (result.resultType !== "input_required") return result
      const responses = yield* Effect.forEach(
        Object.entries(result.inputRequests as Record<string, Omit<Question, "key">>),
        ([key, question]) => Effect.map(answer({ ...question, key }), (response) => [key, response] as const),
        { concurrency: "unbounded" }
      )
      retry = { inputResponses: Object.fromEntries(responses), requestState: result.requestState }
    }
    return yield* Effect.die(new Error(`Still asking after ${maxRounds} rounds; does a question change with each run?`))
  })

export const open: (
  server: Server["Service"],
  revision: Revision,
  can: Partial<Abilities>
) => Effect.Effect<Session, never, Scope.Scope> = Effect.fnUntraced(function* (
  server: Server["Service"],
  revision: Revision,
  can: Partial<Abilities>
) {
  // The server would offer another one, and the test would pass for the wrong revision.
  if (!isRevision(revision)) return yield* Effect.die(new Error(`revision must be one of ${revisions.join(", ")}`))
  const connection = new Connection(yield* Queue.unbounded<Notification>())
  const { notifications } = connection
  const capabilities = capabilitiesOf(can)
  yield* connection.serve(server)

  if (isStateless(revision)) {
    const request = requestIn(connection, {
      [metaKeys.version]: revision,
      [metaKeys.capabilities]: capabilities,
      [metaKeys.client]: clientInfo,
      [metaKeys.logLevel]: "debug"
    })
    const lists = { toolsListChanged: true, promptsListChanged: true, resourcesListChanged: true }
    const listen: Session["listen"] = (resourceSubscriptions) =>
      Effect.asVoid(request("subscriptions/listen", { notifications: { ...lists, resourceSubscriptions } }))
    return { revision, request, listen, notifications }
  }

  const request = requestIn(connection, {})
  yield* Effect.orDie(request("initialize", { protocolVersion: revision, capabilities, clientInfo }))
  connection.send({ method: "notifications/initialized" })
  if (server.config.logging) yield* Effect.orDie(request("logging/setLevel", { level: "debug" }))
  const listen: Session["listen"] = (uris = []) =>
    Effect.forEach(uris, (uri) => request("resources/subscribe", { uri }), { discard: true })
  return { revision, request, listen, notifications }
})
