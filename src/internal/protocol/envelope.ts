/** Checks the JSON-RPC envelope of a message, for a server and for a client. Every transport reads its frames here. */
import * as Errors from "../../Errors.ts"
import { maxIdBytes } from "../base/bounds.ts"
import { cut, isAbsent, isDeeperThan, isObject, type JsonObject, objectOrEmpty } from "../base/json.ts"
import { byteLength } from "../base/platform.ts"
import { type FrameLimits, ordinaryFrameBytes } from "./frameLimits.ts"
import {
  echoOf,
  type Frame,
  type Incoming,
  isTooLong,
  type Refusal,
  refusal,
  refusedTargets,
  Request,
  type Single
} from "./messages.ts"
import { type ClientInfo, describedBy, negotiate, peerOf, unknownClient } from "./peer.ts"
import { has, isStateless, metaKeys, newest, type Revision } from "./revision.ts"
import { excessOf, withinFrameLimit, withinMemory } from "./sizes.ts"
import { elementsOf } from "./source.ts"

/** Room that a batch's joint reply keeps for each member, beside its id, so that at least a refusal fits. */
const memberReserveBytes = 256

const idPath = ["id"]
const cancelledIdPath = ["params", "requestId"]
const invalid = (message: string): Errors.InvalidRequest => new Errors.InvalidRequest({ message })

/** A refusal may wait long for its client, and must keep little of its message. */
const startOf = (value: unknown): string | undefined => (typeof value === "string" ? cut(value, 128) : undefined)

const kindOf = (message: JsonObject): Refusal["of"] => {
  if (typeof message.method === "string") return message.id === undefined ? "notification" : "request"
  return message.method === undefined && ("result" in message || "error" in message) ? "response" : "request"
}

/** A well-formed request, before anything is known of its sender. */
interface RequestEnvelope {
  readonly _tag: "Request"
  readonly id: string
  readonly method: string
  readonly params: JsonObject
}

/** What the parsed `message` of a frame is. A member of a batch is one level deeper than it looks. */
export const readEnvelope = (
  message: unknown,
  frame: Frame,
  maxDepth: number,
  batched = false
): RequestEnvelope | Exclude<Single, Request> => {
  if (!isObject(message)) return refusal(invalid("A message must be a JSON object"))
  const kind = kindOf(message)
  const id = echoOf(message.id, frame.text, idPath)
  if (id !== undefined && isTooLong(id)) {
    return refusal(new Errors.InputEnvelope({ value: maxIdBytes }), undefined, undefined, kind)
  }
  // Each level takes two brackets, so a short frame cannot be too deep.
  if (frame.bytes > 2 * maxDepth && isDeeperThan(message, batched ? maxDepth - 1 : maxDepth)) {
    return refusal(new Errors.InputLimit({ limit: "maxDepth", value: maxDepth }), id, undefined, kind)
  }
  if (kind === "response") return { _tag: "Response", id, text: frame.text }

  const { method } = message
  if (message.jsonrpc !== "2.0") return refusal(invalid('"jsonrpc" must be "2.0"'), id, undefined, kind)
  if (typeof method !== "string") return refusal(invalid('"method" must be a string'), id)
  const params = objectOrEmpty(message.params)
  if (kind === "notification") {
    const cancels = method === "notifications/cancelled" ? params.requestId : undefined
    return { _tag: "Notification", method, cancels: echoOf(cancels, frame.text, cancelledIdPath) }
  }
  if (id === undefined) return refusal(invalid('"id" must be a string or an integer'))
  if (!isAbsent(message.params) && message.params !== params) {
    return refusal(new Errors.InvalidParams({ message: '"params" must be an object' }), id)
  }
  return { _tag: "Request", id, method, params }
}

/** Reads one client's frames in order, and remembers what its handshake said. */
export class Reader {
  readonly #limits: FrameLimits
  #peer: ClientInfo | undefined
  /** The revision that the peer last named, which shapes a refusal of what cannot be read. */
  #spoken: Revision | undefined

  constructor(limits: FrameLimits, peer?: ClientInfo, spoken: Revision | undefined = peer?.revision) {
    this.#limits = limits
    this.#peer = peer
    this.#spoken = spoken
  }

  read(given: Frame | Refusal): Incoming {
    const frame = withinMemory(withinFrameLimit(given, this.#limits), this.#limits)
    if (frame._tag === "Refusal") return { ...frame, revision: this.#spoken }
    let value: unknown
    try {
      value = JSON.parse(frame.text)
    } catch {
      return this.#refuse(new Errors.ParseError({ expected: "JSON" }))
    }
    return Array.isArray(value) ? this.#batch(value, frame) : this.#single(value, frame, false)
  }

  #refuse(error: Errors.WireError, id?: string): Refusal {
    return refusal(error, id, this.#spoken)
  }

  #single(message: unknown, frame: Frame, batched: boolean): Single {
    const single = this.#check(message, frame, batched)
    if (single._tag !== "Refusal") return single
    const { method, params } = objectOrEmpty(message)
    const { uri, name = uri } = objectOrEmpty(params)
    refusedTargets.set(single.error, { method: startOf(method), name: startOf(name) })
    return single
  }

  #check(message: unknown, frame: Frame, batched: boolean): Single {
    const envelope = readEnvelope(message, frame, this.#limits.maxDepth, batched)
    if (envelope._tag === "Refusal") return { ...envelope, revision: this.#spoken }
    if (envelope._tag !== "Request") return envelope
    const { id, method, params } = envelope
    if (batched && (method === "initialize" || isStateless(objectOrEmpty(params._meta)[metaKeys.version]))) {
      return this.#refuse(invalid("This request cannot be part of a batch"), id)
    }
    return this.#request(id, method, params, frame)
  }

  #request(id: string, method: string, params: JsonObject, frame: Frame): Request | Refusal {
    const meta = objectOrEmpty(params._meta)
    let peer = this.#peer ?? unknownClient
    if (!isAbsent(meta[metaKeys.version])) {
      const described = describedBy(meta, this.#peer, this.#limits.extensionIds)
      if ("_tag" in described) return refusal(described, id, newest)
      peer = described
      this.#spoken = peer.revision
    } else if (method === "server/discover" && this.#peer === undefined) {
      // Only a client of the newest revision knows this method.
      peer = peerOf(newest)
    }
    if (method === "initialize" && !isStateless(peer.revision)) {
      peer = this.#peer = negotiate(params, this.#limits.extensionIds)
      this.#spoken = peer.revision
    }
    // Arguments are part of their frame, so only a long frame needs them measured.
    const excess = frame.bytes > this.#limits.maxInputBytes ? excessOf(frame, method, params, this.#limits) : undefined
    if (excess?.excused === false) return refusal(excess.error, id, peer.revision)
    return new Request(id, method, params, peer, frame, excess?.error)
  }

  #batch(values: ReadonlyArray<unknown>, frame: Frame): Incoming {
    const { maxBatchSize } = this.#limits
    const maxMessageBytes = ordinaryFrameBytes(this.#limits)
    const { revision } = this.#peer ?? unknownClient
    const unsupported = (message: string): Refusal => this.#refuse(new Errors.BatchUnsupported({ message }))
    if (maxBatchSize === 0) return unsupported("Batches are not accepted (maxBatchSize is 0); send each message alone")
    if (has(revision, "noBatches")) return unsupported(`Revision ${revision} has no batches; send each message alone`)
    if (values.length > maxBatchSize) return unsupported(`The batch exceeds maxBatchSize (${maxBatchSize})`)
    if (values.length === 0) return this.#refuse(invalid("A batch must not be empty"))

    const members = elementsOf(frame.text).map((text, index) =>
      this.#single(values[index], { _tag: "Frame", text, bytes: byteLength(text) }, true)
    )
    return members.reduce((bytes, member) => bytes + reserveFor(member), 1) > maxMessageBytes
      ? unsupported(`The replies to this batch cannot fit maxMessageBytes (${maxMessageBytes})`)
      : { _tag: "Batch", members, revision }
  }
}

/** Whether a message gets a reply of its own. */
export const isAnswered = (message: Single): message is Request | Refusal =>
  message._tag === "Request" || (message._tag === "Refusal" && message.of === "request")

/** The room that a joint reply keeps for this member. */
export const reserveFor = (member: Single): number =>
  isAnswered(member) ? memberReserveBytes + byteLength(member.id ?? "") : 0
