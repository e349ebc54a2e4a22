/** A session as a test wants it: answers are given beforehand, notifications are kept, and only `RpcError` is a failure. */
import * as apps from "../apps/spec.ts"
import * as Effect from "effect/Effect"
import * as Fiber from "effect/Fiber"
import * as Queue from "effect/Queue"
import * as Scope from "effect/Scope"
import type { Server } from "../../../Server.ts"
import { type JsonObject, objectOrEmpty } from "../../base/json.ts"
import type { Abilities } from "../../protocol/peer.ts"
import { isRevision, type Revision, revisions } from "../../protocol/revision.ts"
import { ClientConnection } from "../../client/connection.ts"
import type { ClientError, RpcError } from "../../client/errors.ts"
import type { Notification } from "../../client/incoming.ts"
import type { ClientLimits } from "../../client/limits.ts"
import { capabilitiesFor } from "../../client/negotiate.ts"
import { type Handlers, type ListKind, Session } from "../../client/session.ts"
import { type Answer, answerFrom } from "./answers.ts"
import { inMemory } from "./transport.ts"

/** The options that every request of the test client takes. */
export interface RequestOptions {
  /** The answer to each ask, by its key. An ask that has no answer here is a defect. */
  readonly answers?: Readonly<Record<string, Answer>> | undefined
  /** Metadata to send with the request. */
  readonly _meta?: JsonObject | undefined
}

export interface TestSession {
  readonly revision: Revision
  readonly request: (
    method: string,
    params?: JsonObject,
    options?: RequestOptions
  ) => Effect.Effect<JsonObject, RpcError>
  readonly list: (kind: ListKind) => Effect.Effect<ReadonlyArray<JsonObject>, RpcError>
  readonly listen: (uris?: ReadonlyArray<string>) => Effect.Effect<void, RpcError>
  readonly notifications: Queue.Dequeue<Notification>
}

const clientInfo = { name: "sluice-mcp/Testing", version: "1" }

/** A test must see all that its server sends. Only a handler whose question changes with every run has to be stopped. */
const limits: ClientLimits = {
  maxDepth: Infinity,
  maxQuestions: Infinity,
  maxUnsentMessages: Infinity,
  maxRounds: 100,
  maxListPages: Infinity,
  maxListBytes: Infinity
}

const capabilitiesOf = (can: Partial<Abilities>): JsonObject => {
  const { form = true, url = true, model = true, modelTools = true, roots = true } = can
  return {
    ...capabilitiesFor({ form, url, model, modelTools, roots }),
    // So that a test can call the tools that are only for a page.
    extensions: { [apps.extensionId]: { mimeTypes: [apps.mimeType] } }
  }
}

const orDefect = <A, R>(effect: Effect.Effect<A, ClientError, R>): Effect.Effect<A, RpcError, R> =>
  Effect.catchTags(effect, {
    BadReply: ({ message }) => Effect.die(new Error(message)),
    Disconnected: ({ cause }) => Effect.die(new Error("The test client's connection has ended", { cause }))
  })

export const open = (
  server: Server["Service"],
  revision: Revision,
  can: Partial<Abilities>
): Effect.Effect<TestSession, never, Scope.Scope> =>
  Effect.gen(function* () {
    // The server would offer another one, and the test would pass for the wrong revision.
    if (!isRevision(revision)) return yield* Effect.die(new Error(`revision must be one of ${revisions.join(", ")}`))
    const notifications = yield* Queue.unbounded<Notification>()
    const onNotification = (notification: Notification): void => void Queue.offerUnsafe(notifications, notification)
    // This closes after the connection, so the server sees a listen end with its client and not by a cancel.
    const listens = yield* Scope.fork(yield* Effect.scope)
    const connection = yield* ClientConnection.open(inMemory(server), { limits, onNotification })
    const options = { revision, clientInfo, capabilities: capabilitiesOf(can), logLevel: "debug" } as const
    const session = yield* Effect.orDie(orDefect(Session.open(connection, options)))

    const run = <A>(
      send: (handlers: Handlers) => Effect.Effect<A, ClientError, Scope.Scope>,
      { answers = {}, _meta = {} }: RequestOptions = {}
    ): Effect.Effect<A, RpcError> =>
      Effect.scopedWith((scope) => {
        const answer = answerFrom(answers)
        const handlers: Handlers = {
          // A test may choose its own token, or none.
          onProgress: "progressToken" in _meta ? undefined : onNotification,
          // An answer runs on when the server withdraws its question, for as long as the request does.
          onRequest: (question) =>
            Effect.flatMap(Effect.forkIn(answer(question), scope, { startImmediately: true }), Fiber.join)
        }
        return orDefect(Scope.provide(send(handlers), listens))
      })

    const request: TestSession["request"] = (method, params = {}, options = {}) => {
      const _meta = { ...objectOrEmpty(params._meta), ...options._meta }
      const send = (handlers: Handlers): Effect.Effect<JsonObject, ClientError, Scope.Scope> =>
        // A listen has no reply until the connection ends, so its acknowledgement stands in for one.
        method === "subscriptions/listen"
          ? Effect.map(session.subscribe({ ...params, _meta }, handlers), ({ acknowledged }) => acknowledged)
          : session.request(method, { ...params, _meta }, handlers)
      return run(send, { answers: options.answers ?? {}, _meta })
    }
    return {
      revision,
      request,
      list: (kind) => run((handlers) => Effect.map(session.list(kind, handlers), ({ items }) => items)),
      listen: (uris) => run((handlers) => session.listen(uris, handlers)),
      notifications
    }
  })
