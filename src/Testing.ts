/**
 * Provides a client for tests. It talks to a server in memory, through the same pipeline and limits as any other
 * client.
 */
import * as Effect from "effect/Effect"
import * as Exit from "effect/Exit"
import * as Layer from "effect/Layer"
import * as Queue from "effect/Queue"
import type * as Schema from "effect/Schema"
import * as Scope from "effect/Scope"
import type { StandardSchemaV1 } from "effect/StandardSchema"
import type { JsonObject } from "./internal/base/json.ts"
import { RpcError } from "./internal/client/errors.ts"
import type { Notification } from "./internal/client/incoming.ts"
import { callTool } from "./internal/features/testing/calls.ts"
import { open, type RequestOptions } from "./internal/features/testing/session.ts"
import { GivenTokens } from "./internal/server/call/accounts.ts"
import { ConnectionCredentials } from "./internal/dispatch/identity.ts"
import type { Abilities } from "./internal/protocol/peer.ts"
import { newest, type Revision } from "./internal/protocol/revision.ts"
import type { Decoded, DecodingServices } from "./internal/schema/codec.ts"
import type { Item, Provide } from "./internal/server/catalog/item.ts"
import type { TaskLayer } from "./internal/features/tasks/layer.ts"
import type * as Http from "./Http.ts"
import type { Prompt } from "./Prompt.ts"
import * as Server from "./Server.ts"
import type { Tool } from "./Tool.ts"

export { RpcError }
export type { Answer } from "./internal/features/testing/answers.ts"
export type { Notification, RequestOptions, Revision }

/** The options of `Testing.connect`. */
export interface Options {
  /** The protocol revision that the client speaks. The default is the newest. */
  readonly revision?: Revision | undefined
  /** Which kinds of ask the client says that it can answer. By default, that is all the kinds in its revision. */
  readonly can?: Partial<Abilities> | undefined
  /**
   * The caller's name, as `auth` would give it. If this or `scopes` is set, a tool's scopes are checked as they are
   * over HTTP.
   */
  readonly caller?: string | undefined
  /** The caller's scopes. If `caller` is omitted, the caller is named `"test"`. */
  readonly scopes?: ReadonlyArray<string> | undefined
  /** The caller's claims, as a token would give them. If `caller` is omitted, the caller is named `"test"`. */
  readonly claims?: JsonObject | undefined
  /** The caller's token for each account, by the account's name. Any other account is not connected. */
  readonly tokens?: Readonly<Record<string, string>> | undefined
}

/** The result of a tool call. An `isError` result is returned like any other, and does not fail the Effect. */
export interface ToolResult<out A = unknown> {
  readonly isError: boolean
  /** The text blocks, with a line break between them. */
  readonly text: string
  readonly content: ReadonlyArray<JsonObject>
  /** The structured content, decoded by the tool's `output` schema. For a call by name, it is left as it was sent. */
  readonly output: A | undefined
  readonly _meta: JsonObject | undefined
}

/** The type of the arguments that a caller sends for the schema `S`. */
type Written<S> = S extends Schema.Constraint
  ? S["Encoded"]
  : S extends StandardSchemaV1
    ? StandardSchemaV1.InferInput<S>
    : JsonObject

type Arguments<A> = {} extends A ? [input?: A, options?: RequestOptions] : [input: A, options?: RequestOptions]
type Output<S> = S extends Schema.Constraint | StandardSchemaV1 ? Decoded<S> : unknown

/** A client on one connection. Interrupting one of its requests cancels that request. */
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
  /** Lists all the items of one kind, reading every page. */
  readonly list: (
    kind: "tools" | "prompts" | "resources" | "resourceTemplates"
  ) => Effect.Effect<ReadonlyArray<JsonObject & { readonly name: string }>, RpcError>
  /** Subscribes to changes in the lists and in these resources. */
  readonly listen: (uris?: ReadonlyArray<string>) => Effect.Effect<void, RpcError>
  /** Sends any other request, such as `completion/complete`, and gives its result as it was sent. */
  readonly request: (
    method: string,
    params?: JsonObject,
    options?: RequestOptions
  ) => Effect.Effect<JsonObject, RpcError>
  /** A queue of progress, log and change notifications, in the order that they arrived. */
  readonly notifications: Queue.Dequeue<Notification>
}

const openAs = (
  server: Server.Service,
  { revision = newest, can = {}, caller, scopes, claims, tokens = {} }: Options
): ReturnType<typeof open> => {
  const auth =
    (caller ?? scopes ?? claims) === undefined
      ? undefined
      : { caller: caller ?? "test", scopes: [scopes ?? []].flat(), ...(claims && { claims }) }
  return open(server, revision, can).pipe(
    Effect.provideService(ConnectionCredentials, auth),
    Effect.provideService(GivenTokens, tokens)
  )
}

/**
 * Connects a client to a server until the scope closes. Handlers get the services in the current context, which take
 * precedence over the server's own.
 *
 * @example
 * ```ts
 * import { Effect } from "effect"
 * import { Server, Tool } from "sluice-mcp"
 * import * as Testing from "sluice-mcp/Testing"
 *
 * const hello = Tool.make("hello", { execute: () => "Hello!" })
 *
 * const greeting = Effect.gen(function* () {
 *   const client = yield* Testing.connect(yield* Server.make({ items: [hello] }))
 *   return (yield* client.call(hello)).text
 * }).pipe(Effect.scoped)
 * ```
 */
export const connect = (server: Server.Service, options: Options = {}): Effect.Effect<Client, never, Scope.Scope> =>
  Effect.map(openAs(server, options), (session) => {
    const { request, list, listen, notifications } = session
    const member = <A>(key: string, sent: Effect.Effect<JsonObject, RpcError>): Effect.Effect<A, RpcError> =>
      Effect.map(sent, (result) => result[key] as A)
    return {
      call: ((tool: Tool<unknown> | string, input?: JsonObject, more?: RequestOptions) =>
        callTool(session, tool, input, more)) as Client["call"],
      read: (uri, more) => member("contents", request("resources/read", { uri }, more)),
      get: (prompt, input, more) => {
        const name = typeof prompt === "string" ? prompt : prompt.name
        return member("messages", request("prompts/get", { name, arguments: input }, more))
      },
      list: list as Client["list"],
      listen,
      request,
      notifications
    }
  })

/** The options that a request of `PlainClient` takes. */
export interface PlainRequestOptions extends RequestOptions {
  /** Cancels the request. Its promise then rejects. */
  readonly signal?: AbortSignal | undefined
}

type PlainArguments<A> = {} extends A
  ? [input?: A, options?: PlainRequestOptions]
  : [input: A, options?: PlainRequestOptions]
type Promised<F extends (...args: never) => unknown> = Promise<Effect.Success<ReturnType<F>>>

/** A `Client` with promises. One rejects with `RpcError` if the server answers with an error. */
export interface PlainClient {
  /** Calls a tool. Name it by a string to send arguments that its schema does not allow. */
  readonly call: {
    <I, O>(tool: Tool<unknown, I, O>, ...rest: PlainArguments<Written<I>>): Promise<ToolResult<Output<O>>>
    (name: string, input?: JsonObject, options?: PlainRequestOptions): Promise<ToolResult>
  }
  /** Reads a resource. Each part has `text`, or base64 in `blob`. */
  readonly read: (uri: string, options?: PlainRequestOptions) => Promised<Client["read"]>
  /** Gets a prompt's messages. */
  readonly get: (
    prompt: Prompt<unknown> | string,
    input?: Readonly<Record<string, string>>,
    options?: PlainRequestOptions
  ) => Promised<Client["get"]>
  /** Lists all the items of one kind, reading every page. */
  readonly list: (...args: Parameters<Client["list"]>) => Promised<Client["list"]>
  /** Subscribes to changes in the lists and in these resources. */
  readonly listen: (uris?: ReadonlyArray<string>) => Promise<void>
  /** Sends any other request, such as `completion/complete`, and gives its result as it was sent. */
  readonly request: (method: string, params?: JsonObject, options?: PlainRequestOptions) => Promise<JsonObject>
  /** The progress, log and change notifications that have arrived, in their order. */
  readonly notifications: ReadonlyArray<Notification>
  /** Connects another client to the same server, such as another caller's. */
  readonly connect: (options?: Options) => Promise<PlainClient>
  /** Stops the server and all of its clients, and waits for its finalizers and its audit records. */
  readonly close: () => Promise<void>
}

const plainClientOf = Effect.fnUntraced(function* (
  server: Server.Service,
  options: Options | undefined,
  close: PlainClient["close"]
): Effect.fn.Return<PlainClient, never, Scope.Scope> {
  const client = yield* connect(server, options)
  const services = yield* Effect.context<Scope.Scope>()
  const run = <A>(effect: Effect.Effect<A, unknown, Scope.Scope>, more?: PlainRequestOptions): Promise<A> =>
    Effect.runPromiseWith(services)(effect, { signal: more?.signal })
  const notifications: Array<Notification> = []
  return {
    call: ((tool: string, input?: JsonObject, more?: PlainRequestOptions) =>
      run(client.call(tool, input, more), more)) as PlainClient["call"],
    read: (uri, more) => run(client.read(uri, more), more),
    get: (prompt, input, more) => run(client.get(prompt, input, more), more),
    list: (kind) => run(client.list(kind)),
    listen: (uris) => run(client.listen(uris)),
    request: (method, params, more) => run(client.request(method, params, more), more),
    get notifications() {
      for (const notification of Effect.runSync(Queue.clear(client.notifications))) notifications.push(notification)
      return notifications
    },
    connect: (others) => run(plainClientOf(server, others, close)),
    close
  }
})

/**
 * Starts a server in memory, and connects a client whose methods give promises. It takes the options of the server, among which
 * those for HTTP are ignored, and those of `Testing.connect`. The `services` layer provides what the handlers need.
 *
 * @example
 * ```ts
 * import { Tool } from "sluice-mcp"
 * import * as Testing from "sluice-mcp/Testing"
 *
 * const whoami = Tool.make("whoami", { execute: (_, call) => call.caller ?? "nobody" })
 *
 * const client = await Testing.start({ items: [whoami], caller: "ada" })
 * const { text } = await client.call(whoami)
 * await client.close()
 * ```
 */
export const start = <I extends Item<unknown> = never, R = never>(
  options: Omit<Http.Options<I, R, unknown>, "caller"> & Options,
  ...[services]: Provide<Exclude<Server.Requirements<I, R>, TaskLayer>>
): Promise<PlainClient> => {
  const { revision, can, caller, scopes, claims, tokens, ...ofServer } = options
  // The server's own `caller` is an Effect, and is for HTTP.
  const ofClient = { revision, can, caller: Effect.isEffect(caller) ? undefined : caller, scopes, claims, tokens }
  const scope = Scope.makeUnsafe()
  const close = (): Promise<void> => Effect.runPromise(Scope.close(scope, Exit.void))
  const starting = Effect.flatMap(Server.make(ofServer as Server.Options), (server) =>
    plainClientOf(server, ofClient, close)
  )
  return Layer.buildWithScope((services ?? Layer.empty) as Layer.Layer<never, unknown>, scope).pipe(
    Effect.flatMap((context) => Effect.provideContext(Scope.provide(starting, scope), context)),
    Effect.onError((cause) => Scope.close(scope, Exit.failCause(cause))),
    Effect.runPromise
  )
}
