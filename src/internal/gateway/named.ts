/** The URIs that an upstream's results have named to each client, so that a read of one goes to that upstream and to no other. */
import { arrayOrEmpty } from "../base/arrays.ts"
import { type JsonObject, objectOrEmpty } from "../base/json.ts"
import { digest } from "../base/platform.ts"
import { normalize } from "../base/uri.ts"
import type { Sender } from "../dispatch/contract.ts"
import { isPageUri } from "../protocol/apps.ts"
import { callerPeer } from "./peers.ts"

export const maxNamedUris = 4096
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

const bitOf = (key: string): number => {
  let bit = 0
  for (let at = 0; at < key.length; at++) bit = (31 * bit + key.charCodeAt(at)) % forgottenBits
  return bit
}

export class NamedUris {
  /** Oldest first. */
  readonly #known = new Map<string, Naming>()
  /** A bit for each link that has made room for a newer one, which other keys may share. */
  #forgotten: Uint8Array | undefined
  readonly #keepsSessionsApart: boolean

  constructor(keepsSessionsApart: boolean) {
    this.#keepsSessionsApart = keepsSessionsApart
  }

  get(key: string): Naming | undefined {
    return this.#known.get(key)
  }

  mayHaveForgotten(key: string): boolean {
    if (this.#forgotten === undefined) return false
    const bit = bitOf(key)
    return (this.#forgotten[bit >> 3]! & (1 << (bit & 7))) !== 0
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
    for (const key of naming === "link" ? keys : keys.slice(-1)) {
      const wasLink = this.#known.get(key) === "link"
      this.#known.delete(key)
      this.#known.set(key, wasLink ? "link" : naming)
      if (this.#known.size > maxNamedUris) this.#forgetOldest()
    }
  }

  #forgetOldest(): void {
    const [key, naming] = this.#known.entries().next().value!
    this.#known.delete(key)
    if (naming !== "link") return
    const bit = bitOf(key)
    this.#forgotten ??= new Uint8Array(forgottenBits / 8)
    this.#forgotten[bit >> 3]! |= 1 << (bit & 7)
  }
}
