/** What flows between the stages. Every `id` is JSON text, ready to echo, so `7` and `"7"` stay apart. */
import { echo, encode, encodeText, isObject, type JsonObject, objectOrEmpty } from "../base/json.ts"
import { maxIdBytes } from "../base/bounds.ts"
import { byteLength, detach } from "../base/platform.ts"
import { sourceAt } from "./source.ts"
import type { WireError } from "../../Errors.ts"
import { Mistake } from "../base/mistake.ts"
import type { ClientInfo } from "./peer.ts"
import type { Revision } from "./revision.ts"

/** One line or body that is within its bound, and is UTF-8. */
export interface Frame {
  readonly _tag: "Frame"
  readonly text: string
  readonly bytes: number
  /** @internal What it takes once parsed, if that has been worked out. */
  price?: number
}

/** A frame up to this size is priced only if its call waits or suspends, and it stays parsed meanwhile. */
export const shortFrameBytes = 512

/** An error on its way to the peer. It is a value, so it costs one request and never the stream. */
export interface Refusal {
  readonly _tag: "Refusal"
  readonly error: WireError
  /** The refused message's id as JSON text, when it has one that can be echoed. */
  readonly id: string | undefined
  /** What the refused message was. Only a request is answered. */
  readonly of: "request" | "notification" | "response"
  /** The revision to answer in, once the peer has named one. */
  readonly revision: Revision | undefined
}

export const refusal = (error: WireError, id?: string, revision?: Revision, of: Refusal["of"] = "request"): Refusal => {
  // Until its stack has been read, an error keeps alive all that the calls on it could reach, such as a dropped result.
  Reflect.get(error, "stack")
  return { _tag: "Refusal", error, id, of, revision }
}

/** What a request is about, as its frame says. */
export interface Target {
  readonly method: unknown
  readonly name: unknown
}

/** What each refused frame was about, by the error that refuses it. A `Refusal` is public, and has no field for this. */
export const refusedTargets: WeakMap<object, Target> = new WeakMap()

/** A well-formed request. */
export class Request {
  readonly _tag = "Request"
  /** The id as JSON text. */
  readonly id: string
  readonly method: string
  /** @internal */
  readonly peer: ClientInfo
  /** @internal */
  readonly frame: Frame
  /** @internal What it would have been refused with, but for the limits of the item that it names. */
  readonly excess: WireError | undefined
  #params: JsonObject | undefined
  #isPinned = false

  /** @internal */
  constructor(
    id: string,
    method: string,
    params: JsonObject | undefined,
    peer: ClientInfo,
    frame: Frame,
    excess?: WireError
  ) {
    this.id = id
    this.method = method
    this.#params = params
    this.peer = peer
    this.frame = frame
    this.excess = excess
  }

  /** Empty when the request has none. */
  get params(): JsonObject {
    return this.#params ?? this.#restore()
  }

  /** A call has paid for two parsed copies, and this would be a third if it stayed. */
  #restore(): JsonObject {
    queueMicrotask(() => this.shrink())
    return (this.#params = this.reparse())
  }

  /** @internal The params, without keeping them if only the text was kept. Many requests that wait may end together. */
  peek(): JsonObject {
    return this.#params ?? this.reparse()
  }

  /** @internal A copy of the params that nobody else holds. */
  reparse(): JsonObject {
    return objectOrEmpty((JSON.parse(this.frame.text) as JsonObject).params)
  }

  /** @internal Keeps only the text until the params are needed: parsed JSON takes up to 50 times the memory. */
  shrink(): void {
    if (this.frame.bytes > shortFrameBytes && !this.#isPinned) this.#params = undefined
  }

  /** @internal Keeps the params from now on, for a user's code, which may read them any number of times. */
  pin(): this {
    this.#isPinned = true
    return this
  }
}

/** A notification. `cancels` is the id that a `notifications/cancelled` names. */
export interface Notification {
  readonly _tag: "Notification"
  readonly method: string
  readonly cancels: string | undefined
}

/** The client's response to a request of the server. It stays text until its handler has a slot again. */
export interface Response {
  readonly _tag: "Response"
  readonly id: string | undefined
  readonly text: string
}

export type Single = Request | Notification | Response | Refusal

/** An admitted batch. */
export interface Batch {
  readonly _tag: "Batch"
  readonly members: ReadonlyArray<Single>
  readonly revision: Revision
}

/** What the filter makes of a frame. */
export type Incoming = Single | Batch

/** How long, and by whom, a result may be reused. */
export interface Freshness {
  readonly ttlMs: number
  readonly scope: "private" | "public"
}

/** What one caller sees may differ from the next, and may change at any time. */
export const uncached: Freshness = { ttlMs: 0, scope: "private" }

/** A result that is serialised and measured, and lacks only what its revision adds. */
export interface Result {
  /** The members of the result object as JSON text, without the braces. */
  readonly members: string
  /** The size of the whole object, `meta` included. */
  readonly bytes: number
  readonly isError: boolean
  /** Marks what is no failure, but may have to be sent with `isError`, such as the first page of a success. */
  readonly isPartial?: boolean
  /** The members of its `_meta`. */
  readonly meta?: string
  readonly freshness?: Freshness
  /** Its `resultType` in the stateless revisions, if that is not `complete`. */
  readonly type?: string
}

export const hasFailed = ({ isError, isPartial }: Result): boolean => isError && isPartial !== true

/** A `toJSON` can make anything of an object, and only an object's members can be spliced into a frame. */
const membersOf = (json: string): string => {
  if (json[0] !== "{") throw new Mistake("A result and its _meta must be objects in JSON")
  return json.slice(1, -1)
}

export const resultOf = ({ _meta, ...fields }: JsonObject, isError = false): Result => {
  const { text, bytes } = encode(fields)
  const result = { members: membersOf(text), bytes, isError }
  if (!isObject(_meta)) return result
  const meta = encode(_meta)
  if (meta.text === "{}") return result
  const key = result.members === "" ? '"_meta":' : ',"_meta":'
  return { ...result, meta: membersOf(meta.text), bytes: bytes + key.length + meta.bytes }
}

/** A result whose members are JSON text already. */
export const resultOfMembers = (members: string): Result => ({
  members,
  bytes: byteLength(members) + "{}".length,
  isError: false
})

export const emptyResult: Result = resultOf({})

const textShellBytes = '{"content":[{"type":"text","text":}]}'.length

/** The size of a text's result, not counting escapes. */
export const textResultBytes = (text: string): number => textShellBytes + byteLength(text) + '""'.length

/** The commonest result, written with no objects in between. */
export const textResult = (text: string): Result => {
  const quoted = encodeText(text)
  return {
    members: `"content":[{"type":"text","text":${quoted.text}}]`,
    bytes: textShellBytes + quoted.bytes,
    isError: false
  }
}

/** A successful reply. */
export interface Reply {
  readonly _tag: "Reply"
  readonly id: string
  readonly revision: Revision
  /** @internal */
  readonly result: Result
}

/** The joint reply to a batch. */
export interface Replies {
  readonly _tag: "Replies"
  readonly members: ReadonlyArray<Reply | Refusal>
  /** @internal */
  readonly bytes: number
}

/** A notification or request from the server, already in its wire form. */
export interface Notice {
  readonly _tag: "Notice"
  readonly text: string
  readonly bytes: number
}

/** `params`, and `id` for a request, are JSON text. */
export const notice = (method: string, params?: string, id?: string): Notice => {
  const head = `{"jsonrpc":"2.0",${id === undefined ? "" : `"id":${id},`}"method":"${method}"`
  const text = params === undefined ? `${head}}` : `${head},"params":${params}}`
  return { _tag: "Notice", text, bytes: byteLength(text) }
}

export type Answer = Reply | Refusal | Replies

/** What dispatch hands to the encoder. */
export type Outgoing = Answer | Notice

/** The echo of an id or a progress token, which was parsed from `path` in `json`. Only a string or an integer has one. */
export const echoOf = (value: unknown, json: string, path: ReadonlyArray<string>): string | undefined => {
  if (Number.isSafeInteger(value)) return String(value)
  if (typeof value === "string") return echo(value)
  if (typeof value !== "number") return undefined
  const source = sourceAt(json, path)
  return Number.isInteger(value) || /^-?\d+$/.test(source) ? detach(source) : undefined
}

/** A UTF-16 unit is at most three bytes, so a short id needs no measuring. */
export const isTooLong = (id: string): boolean => id.length * 3 > maxIdBytes && byteLength(id) > maxIdBytes
