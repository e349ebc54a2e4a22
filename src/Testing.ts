/** A client for tests. It talks to a server in memory, through the same pipeline and limits as any other. */
import * as Effect from "effect/Effect"
import type * as Queue from "effect/Queue"
import type * as Schema from "effect/Schema"
import type * as Scope from "effect/Scope"
import type { StandardSchemaV1 } from "effect/StandardSchema"
import type { JsonObject } from "./internal/json.ts"
import type { Abilities } from "./internal/protocol/peer.ts"
import { newest, type Revision } from "./internal/protocol/revision.ts"
import type { Decoded, DecodingServices } from "./internal/schema/codec.ts"
import { callTool } from "./internal/testing/calls.ts"
import { type Notification, RpcError } from "./internal/testing/connection.ts"
import { open, type RequestOptions } from "./internal/testing/session.ts"
import type { Prompt } from "./Prompt.ts"
import type { Server } from "./Server.ts"
import type { Tool } from "./Tool.ts"

export { RpcError }
export type { Answer } from "./internal/testing/answers.ts"
export type { Notification, RequestOptions, Revision }

/** What kind of client to be. */
export interface Options {
  /** The newest by default. */
  readonly revision?: Revision | undefined
  /** Which asks it declares that it answers: all that its revision has, unless turned off here. */
  readonly can?: Partial<Abilities> | undefined
}

/** A tool's result. An `isError` one is a result too, not a failure. */
export interface ToolResult<out A = unknown> {
  readonly isError: boolean
  /** The text blocks, with a line break between them. */
  readonly text: string
  readonly content: ReadonlyArray<JsonObject>
  /** The structured content: decoded by the tool's `output`, or for a call by name, as it was sent. */
  readonly output: A | undefined
  readonly _meta: JsonObject | undefined
}

/** What a caller writes for the schema `S`. */
type Written<S> = S extends Schema.Constraint
  ? S["Encoded"]
  : S extends StandardSchemaV1
    ? StandardSchemaV1.InferInput<S>
    : JsonObject

type Arguments<A> = {} extends A ? [input?: A, options?: RequestOptions] : [input: A, options?: RequestOptions]
type Output<S> = S extends Schema.Constraint | StandardSchemaV1 ? Decoded<S> : unknown

/** One connection. Interrupting any of its requests cancels it. */
export interface Client {
  /** Calls a tool. Name it by a string to send arguments that its schema does not allow. */
  readonly call: {
    <I, O>(
      tool: Tool<unknown, I, O>,
      ...rest: Arguments<Written<I>>
    ): Effect.Effect<ToolResult<Output<O>>, RpcError, DecodingServices<O>>
    (name: string, input?: JsonObject, options?: RequestOptions): Effect.Effect<ToolResult, RpcError>
  }
  /** Reads a resource. Each part has `text`, or base64 in `blob`. */
  readonly read: (
    uri: string,
    options?: RequestOptions
  ) => Effect.Effect<ReadonlyArray<JsonObject & { readonly uri: string; readonly text?: string }>, RpcError>
  /** Gets a prompt's messages. Its arguments are strings, as they are from any host. */
  readonly get: (
    prompt: Prompt<unknown> | string,
    input?: Readonly<Record<string, string>>,
    options?: RequestOptions
  ) => Effect.Effect<ReadonlyArray<{ readonly role: "user" | "assistant"; readonly content: JsonObject }>, RpcError>
  /** Every page of a list. */
  readonly list: (
    kind: "tools" | "prompts" | "resources" | "resourceTemplates"
  ) => Effect.Effect<ReadonlyArray<JsonObject & { readonly name: string }>, RpcError>
  /** From now on, hears of changes to the lists and to these resources. */
  readonly listen: (uris?: ReadonlyArray<string>) => Effect.Effect<void, RpcError>
  /** Sends any other request, such as `completion/complete`, and gives its result as it was sent. */
  readonly request: (
    method: string,
    params?: JsonObject,
    options?: RequestOptions
  ) => Effect.Effect<JsonObject, RpcError>
  /** Progress, logs and changes, in the order of their arrival. */
  readonly notifications: Queue.Dequeue<Notification>
}

/** Connects until the scope closes. Handlers get the services that are in context here, over those of the server. */
export const connect = (server: Server["Service"], options: Options = {}): Effect.Effect<Client, never, Scope.Scope> =>
  Effect.map(open(server, options.revision ?? newest, options.can ?? {}), (session) => {
    const { request, listen, notifications } = session
    const member = <A>(key: string, sent: Effect.Effect<JsonObject, RpcError>): Effect.Effect<A, RpcError> =>
      Effect.map(sent, (result) => result[key] as A)
    const list: Client["list"] = Effect.fnUntraced(function* (kind) {
      const method = kind === "resourceTemplates" ? "resources/templates/list" : `${kind}/list`
      const pages = [yield* request(method)]
      for (let cursor; (cursor = pages.at(-1)?.nextCursor);) pages.push(yield* request(method, { cursor }))
      return pages.flatMap((page) => page[kind] as Array<{ readonly name: string }>)
    })
    return {
      call: ((tool: Tool<unknown> | string, input?: JsonObject, more?: RequestOptions) =>
        callTool(session, tool, input, more)) as Client["call"],
      read: (uri, more) => member("contents", request("resources/read", { uri }, more)),
      get: (prompt, input, more) => {
        const name = typeof prompt === "string" ? prompt : prompt.name
        return member("messages", request("prompts/get", { name, arguments: input }, more))
      },
      list,
      listen,
      request,
      notifications
    }
  })
