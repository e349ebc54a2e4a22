/** What the parts of one server know of each other: its core, the rows of its method table, and its extensions. */
import type * as Context from "effect/Context"
import type * as Effect from "effect/Effect"
import type * as Scope from "effect/Scope"
import type { InvalidConfig, SetupError } from "../../Errors.ts"
import type { JsonObject, Sized } from "../base/json.ts"
import type { Port } from "./call/port.ts"
import type { CallSettings } from "./call/request.ts"
import type { Catalog } from "./catalog/catalog.ts"
import type { Capability, View } from "./catalog/collection.ts"
import type { Entry } from "./catalog/entry.ts"
import type { Item, ItemExtension } from "./catalog/item.ts"
import type { ToolEntry } from "./catalog/tools.ts"
import type { Methods, RequestContext, Route, Sender } from "../dispatch/contract.ts"
import type { Request, Result } from "../protocol/messages.ts"
import type { Identity } from "../protocol/peer.ts"
import type { Era } from "../protocol/revision.ts"
import type { Trail } from "./audit/trail.ts"
import type { AnyOptions, Config } from "./config.ts"
import type { Middleware } from "./middleware.ts"
import type { Telemetry } from "./telemetry.ts"
import type { Upstream } from "./upstreams.ts"

/** One server without a transport. */
export interface ServerCore extends Methods, CallSettings {
  /** Its `limits` are the server's own. Those of the core have a frame that fits the largest item. */
  readonly config: Config
  /** As they were given. An extension checks the value of its own. */
  readonly options: AnyOptions
  readonly middleware: Middleware | undefined
  /** Set as the server opens, if it has the option. */
  audit: Trail | undefined
  readonly catalog: Catalog
  /** The method table, with the rows that extensions have added. */
  readonly methods: Map<string, Method>
  /** The extensions that are open, each with its hooks. */
  readonly extensions: Array<Extension & Hooks>
  /** Opens those that are not open yet. */
  readonly openExtensions: (extensions: ReadonlyArray<ItemExtension>) => Effect.Effect<void, SetupError>
  readonly monitor: Telemetry
  /** The servers that it has mounted. Each is here for as long as it is kept running. */
  readonly upstreams: Set<Upstream>
  readonly holds: CallSettings["holds"]
  /** The services that were in context where the server was made. */
  readonly services: Context.Context<never>
  /** Whether it has one client for good, which is at the other end of the process's stdio. */
  readonly hasOneClient: boolean
  /** What clients are told of the server. A gateway to one server assigns that one's. */
  readonly identity: Identity & Pick<AnyOptions, "title" | "description" | "websiteUrl" | "icons">
  /** Whether it has begun to serve anyone but the test client. */
  hasClients: boolean
  /** Items can be changed freely until something is serving them. */
  whileServing<A, E, R>(effect: Effect.Effect<A, E, R>): Effect.Effect<A, E, R>
}

/** The work of one request. */
export type Run = Effect.Effect<Result, unknown>

/** A row of the method table. */
export interface Method {
  readonly name: string
  readonly revisions: Era
  /** What the server must offer for the method to exist. */
  readonly capability?: Capability | "logging"
  /** A `handler` takes a slot. What is `instant` runs no user code, and a `listen` has a limit of its own. */
  readonly kind: Route["kind"] | ((view: View) => Route["kind"])
  /** Whether its handler may ask the client. */
  readonly asks?: true
  /** The parameter that names what a request is about. Over stateless HTTP, the `Mcp-Name` header must equal it. */
  readonly subject?: string
  /** Where the `name` is registered, if each item has a route of its own, named after it in telemetry. */
  readonly targets?: "tools" | "prompts"
  /** For a method without `targets`: the item with limits of its own that a request runs under, if any. */
  readonly limitedBy?: (core: ServerCore, request: Request, sender: Sender) => Entry | undefined
  /** Adds the policy of such an item to its route. */
  readonly withPolicy?: (core: ServerCore, route: Route, entry: Entry) => Route
  readonly handler: (core: ServerCore, context: RequestContext) => Run
}

/** An item, or an option of the server, brings the extensions that it uses. A server has no others, and pays for none. */
export interface Extension extends ItemExtension {
  /** In any other revision, its capability, methods and hooks do not exist. */
  readonly revisions: Era
  /** What the server declares under the id in `capabilities.extensions`. Without it, the protocol knows nothing of it. */
  readonly capability?: JsonObject
  /** The ids of other extensions whose settings it needs to keep, if a client declares them. */
  readonly reads?: ReadonlyArray<string>
  /** Runs once for each server, before the first item that uses it is registered. The scope closes with the server. */
  readonly open: (core: ServerCore) => Effect.Effect<Hooks, SetupError, Scope.Scope>
}

/** A call that has passed its tool's policy and input schema. */
export interface ToolCall {
  readonly tool: ToolEntry
  readonly port: Port
  readonly input: unknown
}

/** One `subscriptions/listen`, as a filter sees it. */
export interface Subscription {
  readonly port: Port
  /** Completes once the listen has been acknowledged. Until then, `notify` sends nothing. */
  readonly opened: Effect.Effect<void>
  /** `members` gives the params as JSON text, without the braces. A slow client gets only the latest under each `key`. */
  notify(method: string, members: () => string, key: object): void
}

/** Makes the long results of one tool shorter. What it gives must still be within the tool's `maxOutputBytes`. */
export interface Shortener {
  /** It can do nothing for a result that is longer than this. */
  readonly maxBytes: number
  readonly shorten: (result: Result, port: Port) => Run
  /** For a result that is one text past the bound, which is then never encoded whole. Undefined if it can do nothing. */
  readonly shortenText: (text: string, port: Port) => Run | undefined
}

export interface Hooks {
  /** Present if it has opened in a way that will do for the test client alone. To serve anyone else fails with this. */
  readonly onlyForTests?: InvalidConfig | undefined
  /** Items of its own, which are registered as it opens. They can bring no extension. */
  readonly items?: ReadonlyArray<Item<unknown>>
  /** Rows for the method table. */
  readonly methods?: ReadonlyArray<Omit<Method, "revisions" | "targets" | "withPolicy">>
  /** Wraps the router, in every revision. It must give the same route for the same item each time. */
  readonly route?: (request: Request, next: (request: Request) => Route) => Route
  /** The name of a tool whose calls `route` turns into those of others. Its requests get the room of the largest item. */
  readonly carrier?: string
  /** Wraps the handler of every tool, inside middleware. */
  readonly callTool?: (call: ToolCall, next: (call: ToolCall) => Run) => Run
  /** Takes the place of `callTool` in the revisions that do not have the extension. */
  readonly fallback?: Hooks["callTool"]
  /** In every revision, the first that is given gets each of the tool's results, those made from a `ToolError` too. */
  readonly shortenerFor?: (tool: ToolEntry) => Shortener | undefined
  /** Changes what a list says of an entry, or leaves the entry out. */
  readonly listing?: (listing: Sized, entry: Entry, port: Port) => Sized | undefined
  /** By the member of a listen's `notifications`. Each gives what it acknowledges, and its scope closes with the listen. */
  readonly listenFilters?: Readonly<
    Record<string, (wanted: unknown, subscription: Subscription) => Effect.Effect<unknown, unknown, Scope.Scope>>
  >
  /** By topic, what hears the messages that other nodes `publish`. */
  readonly topics?: Readonly<Record<string, (message: string) => void>>
}
