/** Puts an outgoing message into the words of its revision. Every transport writes its frames here. */
import { codes, OutputLimit, type WireError } from "../../Errors.ts"
import { frameOverheadBytes, maxIdentityBytes } from "../base/bounds.ts"
import { cut, encode, stringify } from "../base/json.ts"
import { byteLength } from "../base/platform.ts"
import { type FrameLimits, ordinaryFrameBytes } from "./frameLimits.ts"
import { type Outgoing, type Refusal, refusal, type Reply } from "./messages.ts"
import type { Identity } from "./peer.ts"
import { has, isStateless, metaKeys, type Revision, revisions } from "./revision.ts"

export const dataOf = (error: WireError): unknown => {
  switch (error._tag) {
    case "ForwardedError":
      return error.json && JSON.parse(error.json)
    case "ResourceNotFound":
      return { uri: cut(error.uri, 512) }
    case "UnsupportedVersion":
      return { supported: revisions, requested: error.requested }
    case "MissingExtension":
      return { requiredCapabilities: { extensions: { [error.extension]: {} } } }
    case "MissingClientCapability":
      return { requiredCapabilities: error.capability.split(".").reduceRight((inner, key) => ({ [key]: inner }), {}) }
    case "RateLimited":
      return { retryAfterMs: error.retryAfterMs }
    case "Overloaded":
      return { retryAfterMs: 1000 }
    default:
      return undefined
  }
}

export const codeOf = (error: WireError, revision: Revision | undefined): number => {
  if (error._tag === "ForwardedError") return error.code
  return error._tag === "ResourceNotFound" && isStateless(revision) ? codes.InvalidParams : codes[error._tag]
}

/** The message of an `InvalidArgument` is the handler's own, and is never sent. */
export const messageOf = (error: WireError): string =>
  error._tag === "InvalidArgument" ? "Invalid argument" : error.message

const writeRefusal = (message: Refusal, maxBytes: number): string => {
  const { error, revision } = message
  const id = message.id ?? (revision !== undefined && has(revision, "errorsWithoutId") ? undefined : "null")
  const frame = (text: string, data?: unknown): string => {
    const body = stringify({ code: codeOf(error, revision), message: text, data })
    return `{"jsonrpc":"2.0",${id === undefined ? "" : `"id":${id},`}"error":${body}}`
  }
  const text = messageOf(error)
  const whole = frame(text, dataOf(error))
  // 64 units fit the overhead beside the longest id, even if each is escaped.
  return byteLength(whole) <= maxBytes ? whole : frame(cut(text, 64))
}

const join = (first: string, second: string | undefined): string =>
  second === undefined || second === "" ? first : first === "" ? second : `${first},${second}`

const writeReply = ({ id, revision, result }: Reply, serverMeta: string): string => {
  let { members, meta } = result
  if (isStateless(revision)) {
    const { freshness, type } = result
    members = join(type === undefined ? '"resultType":"complete"' : `"resultType":"${type}"`, members)
    if (freshness !== undefined) members += `,"ttlMs":${freshness.ttlMs},"cacheScope":"${freshness.scope}"`
    // `server/discover` brings a fuller identity of its own.
    if (!meta?.startsWith(`"${metaKeys.server}"`)) meta = join(serverMeta, meta)
  }
  if (meta !== undefined && meta !== "") members = join(members, `"_meta":{${meta}}`)
  return `{"jsonrpc":"2.0","id":${id},"result":{${members}}}`
}

/** The text of one frame, never longer than `maxMessageBytes`. */
export type Writer = (message: Outgoing) => string

export const makeWriter = (limits: Pick<FrameLimits, "maxMessageBytes" | "items">, identity?: Identity): Writer => {
  const { maxMessageBytes } = limits
  const server = identity && encode({ name: identity.name, version: identity.version })
  let [name, version, meta] = ["", "", ""]
  /** The identity of a gateway changes when its upstream has given its own. */
  const serverMeta = (): string => {
    if (identity === undefined || (identity.name === name && identity.version === version)) return meta
    ;({ name, version } = identity)
    return (meta = `"${metaKeys.server}":${stringify({ name, version })}`)
  }
  // A result this small fits beside any id, unmeasured. Only `Rpc.encode` used alone can bring too long an identity.
  const surelyFits = maxMessageBytes - frameOverheadBytes - Math.max(0, (server?.bytes ?? 0) - maxIdentityBytes)
  const write: Writer = (message) => {
    switch (message._tag) {
      case "Reply": {
        const text = writeReply(message, serverMeta())
        if (message.result.bytes <= surelyFits || byteLength(text) <= maxMessageBytes) return text
        const error = new OutputLimit({ limit: "maxMessageBytes", value: maxMessageBytes })
        return write(refusal(error, message.id, message.revision))
      }
      case "Refusal":
        return writeRefusal(message, ordinaryFrameBytes(limits))
      case "Replies":
        return `[${message.members.map(write).join(",")}]`
      case "Notice":
        return message.text
    }
  }
  return write
}

/** About what a message weighs while it waits to be written. A refusal holds an `Error`, with its stack. */
export const weigh = (message: Outgoing): number => {
  if (message._tag === "Reply") return message.result.bytes + message.id.length + 128
  if (message._tag !== "Refusal") return message.bytes
  const { error, id = "" } = message
  const dataBytes = error._tag === "ForwardedError" ? byteLength(error.json ?? "") : 0
  return byteLength(error.message) + dataBytes + id.length + 1024
}
