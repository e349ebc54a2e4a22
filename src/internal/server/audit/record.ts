/** The record of one call. All that a peer has written is bounded and made safe to store before it gets there. */
import { digitsOf } from "../../base/digits.ts"
import { cut, isObject, type JsonObject, objectOf, parseOrUndefined } from "../../base/json.ts"
import { mask, maskUrls, namesSecret } from "../../base/secrets.ts"
import type { CallOutcome } from "../../dispatch/contract.ts"
import type { Identity } from "../../protocol/peer.ts"

/** What the option `audit` is given when a call, a read or a prompt request ends. It can be written as JSON. */
export interface AuditRecord {
  /** When it ended, in ISO 8601. */
  readonly time: string
  /** The `call.id`. The two records of a task have the same one. */
  readonly id: string
  readonly caller: string | undefined
  /** The name and version that the client reports. They are not verified. */
  readonly client: Identity | undefined
  readonly method: string
  /** The name of the tool or prompt, or the resource's URI. */
  readonly name: string
  /** The `name` of the mount or the API that serves the item. */
  readonly upstream: string | undefined
  /** As the client sent them, with secrets masked and long values cut. Absent if they were not read, or could not be written. */
  readonly arguments: JsonObject | undefined
  /** `accepted` says that a task was stored. A second record follows when that ends. */
  readonly outcome: CallOutcome | "accepted"
  /** The milliseconds since the call arrived. */
  readonly ms: number
}

/** What is known of a call before it ends. */
export type Heading = Omit<AuditRecord, "time" | "outcome" | "ms">

const omitted = "…"

const maxTextLength = 1024
const maxKeyLength = 64
const maxDepth = 16
/** The arguments may have this many characters, and each value counts as `valueLength` more. */
const maxLength = 8192
const valueLength = 16
/** Each argument gets a share, so that a long one cannot push out the others. This is the smallest. */
const leastShare = 128

/** A number of tokens is a model's budget. */
const isSecret = (key: string, value: unknown): boolean =>
  namesSecret(key) && typeof value !== "boolean" && !(typeof value === "number" && /token/i.test(key))

const isValueKey = (key: string): boolean => key === "value" || key === "Value"

/** Headers and variables are often lists of `{ name, value }`. */
const isMasked = (object: JsonObject, key: string): boolean => {
  const label = isValueKey(key) ? (object.name ?? object.key ?? object.Name ?? object.Key) : key
  return typeof label === "string" && isSecret(label, object[key])
}

/** PostgreSQL stores neither a NUL nor half a surrogate pair, and a peer must not be able to make its own record fail. */
const unstorable = /[\0\ud800-\udfff]/gu
/** Without the flag `u` it also finds whole pairs, and is several times as fast. */
const mayBeUnstorable = /[\0\ud800-\udfff]/

export const storable = (text: string, length: number): string => {
  const start = cut(text, length)
  return mayBeUnstorable.test(start) ? start.replace(unstorable, "\ufffd") : start
}

/**
 * Keys that have been found to need no mask and no change. A server's tools have few, and to judge one takes as long as to copy
 * its value.
 */
const plainKeys = new Set<string>()
const maxPlainKeys = 1024

const isPlainKey = (key: string): boolean => {
  if (plainKeys.has(key)) return true
  if (!/^[a-z][\w-]{0,63}$/i.test(key) || isValueKey(key) || namesSecret(key)) return false
  if (plainKeys.size >= maxPlainKeys) plainKeys.clear()
  plainKeys.add(key)
  return true
}

const startsAsJson = /^\s{0,64}[[{]/

/** Most texts are short words and sentences, which one look shows to need no mask and no change. */
const mayNeedCare = /[\0=:[{\ud800-\udfff]/

/** Copies a value for as long as its share lasts. */
class Copier {
  left = maxLength

  copy(value: unknown, depth: number): unknown {
    this.left -= valueLength
    if (typeof value === "string") return this.#text(value, depth)
    if (typeof value !== "object" || value === null) return value
    if (depth >= maxDepth) return omitted
    return Array.isArray(value) ? this.#array(value, depth + 1) : this.object(value as JsonObject, depth + 1)
  }

  /** At the top, each member gets an equal share of what those before it have left. */
  object(given: JsonObject, depth: number, keys: ReadonlyArray<string> = Object.keys(given), sharers = 0): JsonObject {
    const copy: Record<string, unknown> = {}
    let others: Array<[string, unknown]> | undefined
    let kept = 0
    for (const key of keys) {
      if (depth === 1) {
        const all = this.left + kept
        this.left = Math.min(all, Math.max(leastShare, Math.floor(all / Math.max(1, sharers--))))
        kept = all - this.left
      }
      if (this.left <= 0) {
        copy[omitted] = omitted
        break
      }
      this.left -= Math.min(key.length, maxKeyLength)
      if (isPlainKey(key)) copy[key] = this.copy(given[key], depth)
      else
        (others ??= []).push([storable(key, maxKeyLength), this.copy(isMasked(given, key) ? mask : given[key], depth)])
    }
    return others === undefined ? copy : objectOf([...others, ...Object.entries(copy)])
  }

  #array(given: ReadonlyArray<unknown>, depth: number): ReadonlyArray<unknown> {
    const [label, value] = given
    // Or they are pairs.
    if (given.length === 2 && typeof label === "string" && /^[\w-]{1,64}$/.test(label) && isSecret(label, value))
      return [label, mask].map((each) => this.copy(each, depth))
    const copies: Array<unknown> = []
    for (const value of given) {
      if (this.left <= 0) return [...copies, omitted]
      copies.push(this.copy(value, depth))
    }
    return copies
  }

  #text(given: string, depth: number): unknown {
    const length = Math.max(2 * valueLength, Math.min(maxTextLength, this.left))
    if (given.length <= length && !mayNeedCare.test(given)) {
      this.left -= given.length
      return given
    }
    // Some hosts send an object as its JSON text, which the tool then gets as an object.
    if (startsAsJson.test(given) && namesSecret(given.slice(0, maxTextLength))) {
      const parsed = given.length <= maxLength ? parseOrUndefined(given) : mask
      if (parsed !== undefined) return this.copy(parsed, depth)
    }
    const text = storable(digitsOf(given) ?? maskUrls(given.slice(0, 2 * maxTextLength)), length)
    this.left -= text.length
    return text
  }
}

/** With more arguments than this, there may be no room for some. */
const manyArguments = 32

/** A copy of the arguments for a record. Those that are `declared` come first, so that made-up ones cannot push them out. */
export const argumentsFor = (sent: unknown, declared: () => ReadonlyArray<string> = () => []): JsonObject => {
  const args = typeof sent === "string" ? parseOrUndefined(sent) : sent
  if (!isObject(args)) return {}
  const keys = Object.keys(args)
  const first = keys.length > manyArguments ? declared().filter((key) => Object.hasOwn(args, key)) : []
  if (first.length === 0) return new Copier().object(args, 1, keys, keys.length)
  return new Copier().object(args, 1, [...new Set([...first, ...keys])], first.length + 1)
}

/** The most that a record with these arguments takes in memory. */
export const bytesOf = (value: unknown): number => {
  if (typeof value === "string") return 32 + 2 * value.length
  if (typeof value !== "object" || value === null) return 16
  let bytes = 256
  for (const key in value) bytes += 2 * key.length + bytesOf((value as JsonObject)[key])
  return bytes
}

let [stampedAt, stamp] = [0, ""]

/** Many calls end in one millisecond, and writing a date takes as long as the rest of a record. */
const timeNow = (): string => {
  const now = Date.now()
  if (now !== stampedAt) stamp = new Date((stampedAt = now)).toISOString()
  return stamp
}

export const recordOf = (heading: Heading, outcome: AuditRecord["outcome"], millis: number): AuditRecord => ({
  time: timeNow(),
  id: heading.id,
  caller: heading.caller,
  client: heading.client,
  method: heading.method,
  name: heading.name,
  upstream: heading.upstream,
  arguments: heading.arguments,
  outcome,
  ms: Math.max(0, Math.round(millis))
})
