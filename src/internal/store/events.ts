/** The events that nodes tell each other, and their format on the bus. A later release must go on reading format 1. */
import * as Effect from "effect/Effect"
import * as Schema from "effect/Schema"
import { isObject } from "../base/json.ts"
import type { Credentials } from "../dispatch/contract.ts"
import { decoder, orAbsent } from "./decoding.ts"

/** How a POST to `/message` is answered. */
export interface PostResponse {
  readonly status: number
  readonly body?: string | undefined
  /** The scopes that a 403 asks for. */
  readonly scopes?: ReadonlyArray<string> | undefined
  /** The check that the token of a 401 failed. It is for this node's own response, and is not read from the bus. */
  readonly description?: string | undefined
}

/** An item has been added or removed, or a resource has been updated. */
export type Change =
  | {
      readonly type: "changed"
      readonly shelf: "tools" | "resources" | "templates" | "prompts"
      readonly key: string
      readonly guarded: boolean
    }
  | { readonly type: "updated"; readonly uri: string; readonly callers: ReadonlyArray<string> | undefined }

/** A message from an extension to itself on the other nodes. */
export interface TopicMessage {
  readonly type: "topic"
  readonly topic: string
  readonly message: string
}

export type Event =
  | Change
  | TopicMessage
  /** The client has cancelled a request, or answered an ask. With no `text`, the answer was refused. */
  | { readonly type: "cancel"; readonly session: string; readonly id: string }
  | { readonly type: "response"; readonly session: string; readonly id: string; readonly text: string | undefined }
  /** The session has ended; one of its streams has new events. */
  | { readonly type: "ended" | "appended"; readonly session: string }
  /** The session's subscriptions have changed. `added` spares a listener the wait for the store. */
  | { readonly type: "subscribed"; readonly session: string; readonly added?: string | undefined }
  /** A GET has taken over from any other that the session has. */
  | { readonly type: "listening"; readonly session: string; readonly stream: string }
  /** A POST for the node that has the session's HTTP+SSE stream. With `echo`, its sender waits for the reply. */
  | {
      readonly type: "post"
      readonly session: string
      readonly ticket: string
      readonly text: string
      /** The id of a request that was too long to keep. Its `text` is then empty. */
      readonly tooLong?: string | undefined
      readonly echo: boolean
      readonly auth: Credentials | undefined
    }
  /** With no `verdict`, the POST has arrived and its reply will follow. */
  | { readonly type: "posted"; readonly ticket: string; readonly verdict: PostResponse | undefined }
  /** Clients have resumed these streams at `node`; or the last that followed one there has gone. */
  | { readonly type: "following"; readonly node: string; readonly streams: ReadonlyArray<string> }
  | { readonly type: "left"; readonly node: string; readonly stream: string }
  /** The answer to `following`, from the node that runs these streams' calls. */
  | { readonly type: "running"; readonly streams: ReadonlyArray<string> }
  /** Events may have been missed: this node could not hear, or another could not publish. */
  | { readonly type: "gap" }

/** The names of all fields, `shelf` and `verdict` among them, are part of the format. */
const version = 1

const Text = Schema.String
const Texts = Schema.Array(Text)
const eventOf = <const Type extends Event["type"], const Fields extends Schema.Struct.Fields>(
  type: Type,
  fields: Fields
) => Schema.Struct({ type: Schema.Literal(type), ...fields })

/** A handler gets whatever a custom verifier gave, on any node, so only what the server relies on is checked. */
const Auth = Schema.declare((auth): auth is Credentials => isObject(auth) && Array.isArray(auth.scopes))
const Collection = Schema.Literals(["tools", "resources", "templates", "prompts"])
const Status = Schema.Int.check(Schema.isBetween({ minimum: 200, maximum: 599 }))

const schemas: { readonly [Type in Event["type"]]: Schema.ConstraintDecoder<Event & { readonly type: Type }> } = {
  changed: eventOf("changed", { shelf: Collection, key: Text, guarded: Schema.Boolean }),
  updated: eventOf("updated", { uri: Text, callers: orAbsent(Texts) }),
  topic: eventOf("topic", { topic: Text, message: Text }),
  cancel: eventOf("cancel", { session: Text, id: Text }),
  response: eventOf("response", { session: Text, id: Text, text: orAbsent(Text) }),
  ended: eventOf("ended", { session: Text }),
  appended: eventOf("appended", { session: Text }),
  subscribed: eventOf("subscribed", { session: Text, added: orAbsent(Text) }),
  listening: eventOf("listening", { session: Text, stream: Text }),
  post: eventOf("post", {
    session: Text,
    ticket: Text,
    text: Text,
    tooLong: orAbsent(Text),
    echo: Schema.Boolean,
    auth: orAbsent(Auth)
  }),
  posted: eventOf("posted", {
    ticket: Text,
    verdict: orAbsent(Schema.Struct({ status: Status, body: orAbsent(Text), scopes: orAbsent(Texts) }))
  }),
  following: eventOf("following", { node: Text, streams: Texts }),
  left: eventOf("left", { node: Text, stream: Text }),
  running: eventOf("running", { streams: Texts }),
  gap: eventOf("gap", {})
}

const UnknownType = Text.check(Schema.makeFilter((type) => !Object.hasOwn(schemas, type)))

const Message = Schema.fromJsonString(
  Schema.Union([
    Schema.Struct({ v: Schema.Literal(version), from: Text, event: Schema.Union(Object.values(schemas)) }),
    // What a later release may send is passed over, with no line in the log.
    Schema.Struct({ v: Schema.Literal(version), event: Schema.Struct({ type: UnknownType }) }),
    Schema.Struct({ v: Schema.Int.check(Schema.isGreaterThan(version)) })
  ])
)

export const writeMessage = (from: string, event: Event): string => JSON.stringify({ v: version, from, event })

/** Gives the event in a message, unless `node` sent it or cannot read it. */
export const messageReader = (node: string): ((text: string) => Effect.Effect<Event | undefined>) => {
  const decode = decoder("A message from Redis", Message)
  return (text) =>
    Effect.map(decode(text), (message) =>
      message !== undefined && "from" in message && message.from !== node ? message.event : undefined
    )
}
