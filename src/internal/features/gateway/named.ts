/** The URIs that an upstream's results have named to each client, so that a read of one goes to that upstream and to no other. */
import { arrayOrEmpty } from "../../base/arrays.ts"
import { type JsonObject, objectOrEmpty } from "../../base/json.ts"
import { digest } from "../../base/platform.ts"
import { normalize } from "../../base/uri.ts"
import { type Account, anonymous } from "../../store/cluster.ts"
import { type Lease, Pool } from "../../limits/pool.ts"
import type { Sender } from "../../dispatch/contract.ts"
import { isPageUri } from "../apps/spec.ts"
import { callerPeer } from "./peers.ts"

export const maxNamedUris = 4096
/** A key, its entry and its leases. */
const namedBytes = 640
const forgottenBits = 2 ** 20

/**
 * A `link` of a result is read from its upstream, whoever else has that URI. A `mention`, such as a skill's file, counts
 * only where no list or template has it.
 */
export type Naming = "link" | "mention"

/** The keys under which a client remembers a URI, nearest first. An anonymous client may come back in another session. */
export const keysFor = ({ caller, sessionId }: Sender, uri: string): ReadonlyArray<string> => {
  const holders = caller !== undefined ? [callerPeer(caller)] : sessionId === undefined ? [null] : [sessionId, null]
  return holders.map((holder) => digest(JSON.stringify([holder, normalize(uri)])))
}

/** One of the first half of the bits. */
const bitOf = (key: string): number => {
  let bit = 0
  for (let at = 0; at < key.length; at++) bit = (31 * bit + key.charCodeAt(at)) % forgottenBits
  return bit
}

/** One of the second half, for all of a caller's URIs with one scheme. */
const kindOf = (account: Account, uri: string): number =>
  forgottenBits + bitOf(`${account} ${uri.slice(0, uri.indexOf(":")).toLowerCase()}`)

const accountFor = ({ caller }: Sender): Account => (caller === undefined ? anonymous : `caller ${caller}`)

export class NamedUris {
  readonly #known = new Map<string, { naming: Naming; readonly lease: Lease }>()
  readonly #pool: Pool
  /**
   * Each link that has made room for a newer one sets the bit of its key, which other keys may share, and that of its kind,
   * so that those of one caller cast no doubt on another's reads.
   */
  #forgotten: Uint8Array | undefined
  readonly #keepsSessionsApart: boolean

  constructor(memory: Pool, keepsSessionsApart: boolean) {
    this.#pool = new Pool(maxNamedUris, { within: [memory, namedBytes] })
    this.#keepsSessionsApart = keepsSessionsApart
  }

  get(key: string): Naming | undefined {
    return this.#known.get(key)?.naming
  }

  mayHaveForgotten(sender: Sender, uri: string, keys: ReadonlyArray<string>): boolean {
    const bits = this.#forgotten
    if (bits === undefined) return false
    const isSet = (bit: number): boolean => (bits[bit >> 3]! & (1 << (bit & 7))) !== 0
    return isSet(kindOf(accountFor(sender), uri)) && keys.map(bitOf).some(isSet)
  }

  learn(sender: Sender, { content, messages, contents }: JsonObject): void {
    const note = (block: unknown, naming: Naming): void => {
      const { resource, uri = objectOrEmpty(resource).uri } = objectOrEmpty(block)
      // A link must not put one upstream's page in the place of another's, where it could call that one's tools.
      if (typeof uri === "string") this.add(sender, uri, isPageUri(normalize(uri)) ? "mention" : naming)
    }
    for (const block of arrayOrEmpty(content)) note(block, "link")
    for (const message of arrayOrEmpty(messages)) note(objectOrEmpty(message).content, "link")
    for (const part of arrayOrEmpty(contents)) note(part, "mention")
  }

  add(sender: Sender, uri: string, naming: Naming): void {
    const keys = keysFor(sender, uri).slice(0, this.#keepsSessionsApart ? 1 : 2)
    const kind = kindOf(accountFor(sender), uri)
    for (const key of naming === "link" ? keys : keys.slice(-1)) this.#remember(sender, key, kind, naming)
  }

  close(): void {
    for (const { lease } of this.#known.values()) lease.release()
    this.#known.clear()
  }

  /** The oldest of whoever has most makes room. */
  #remember({ caller }: Sender, key: string, kind: number, naming: Naming): void {
    const known = this.#known.get(key) ?? {
      naming,
      lease: this.#pool.lease(caller, { cut: () => this.#forget(key, kind) })
    }
    if (naming === "link") known.naming = naming
    this.#known.set(key, known)
    if (known.lease.resize(1)) known.lease.mark("idle")
    else known.lease.cut()
  }

  #forget(key: string, kind: number): void {
    const naming = this.get(key)
    this.#known.delete(key)
    if (naming !== "link") return
    this.#forgotten ??= new Uint8Array((2 * forgottenBits) / 8)
    for (const bit of [bitOf(key), kind]) this.#forgotten[bit >> 3]! |= 1 << (bit & 7)
  }
}
