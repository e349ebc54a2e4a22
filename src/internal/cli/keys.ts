/** API keys as people write them down, and the table that holds them while a command runs. No message repeats a key. */
import * as Latch from "effect/Latch"
import { type Revocable, revoked } from "../dispatch/credentials.ts"
import { lookupIn, objectionToKey } from "../transport/auth/apiKeys.ts"
import type { Identity } from "../transport/auth/verifier.ts"
import { say } from "./terminal.ts"
import { readText } from "./text.ts"

export interface Key {
  readonly caller: string | undefined
  readonly key: string
  /** A sentence about the place where it is written. */
  readonly says: (problem: string) => string
  /** Whether its file ends with it, with no line break. */
  readonly endsFile?: boolean
}

const shortKeyLength = 16

/** Whether an entry that names no caller may end in the padding of base64. `ada=` is base64 too, so one sign needs a long key. */
const isPadded = (key: string): boolean => /^(?:[^=]+==|(?:[\w+/-]{4}){4,}[\w+/-]{3}=)$/.test(key)

/** What would make a key of something that was not meant as one, and that is often easy to guess. */
const slipIn = ({ caller, key }: Key): string | undefined => {
  if (caller === undefined && (key.endsWith(":") || (key.includes("=") && !isPadded(key))))
    return "lacks a caller or a key; write CALLER=KEY, with no spaces"
  if (/\s|,.*=|^["']|["']$/.test(key)) return "has a space, a quote or a second entry in its key"
  if (/^(?:\$[A-Z_]+|\$[{(].*|%\w+%|undefined|null)$/.test(key)) return "has a variable that was not filled in"
  const objection = objectionToKey(key)
  return objection && `has a key ${objection}`
}

const keyOf = (entry: string, place: string): Key => {
  const [, caller, key = entry] = /^([^=\s]+)\s*=\s*([^=].*)$/s.exec(entry) ?? []
  return { caller, key, says: (problem) => `${place} ${problem}` }
}

/** Each text is `KEY` or `CALLER=KEY`. */
export const keysIn = (source: string, texts: ReadonlyArray<string>): Array<Key> => {
  const entries = texts.map((text) => text.trim()).filter((text) => text !== "")
  return entries.map((entry, index) => keyOf(entry, entries.length === 1 ? source : `Entry ${index + 1} of ${source}`))
}

export const keysInFile = (file: string): Array<Key> =>
  readText(file)
    .split(/\r\n?|\n/)
    .flatMap((line, index, { length }) =>
      /^\s*(?:#|$)/.test(line) ? [] : { ...keyOf(line.trim(), `${file}:${index + 1}:`), endsFile: index === length - 1 }
    )

/** A source that is there and holds no key is a mistake, and must not leave the server open. */
export const someKeys = (source: string, keys: ReadonlyArray<Key>): ReadonlyArray<Key> => {
  if (keys.length === 0) throw new Error(`${source} holds no key`)
  return keys
}

interface Held {
  readonly written: Key["caller"]
  readonly identity: Identity & Revocable
  readonly ending: Latch.Latch
}

/** The keys come in parts, each from one flag, file or variable. */
export class KeyTable {
  readonly #objection: (key: Key) => string | undefined
  #parts: Readonly<Record<string, ReadonlyArray<Key>>> = {}
  #held = new Map<string, Held>()
  #lookup = lookupIn({})
  /** How many keys it has ever held. One that names no caller is known by its number, which no later key gets. */
  #count = 0
  /** Whether a key has come or gone since the last good version was taken up. */
  #hasChanged = false

  /** `objection` is a further rule for each key. */
  constructor(objection: (key: Key) => string | undefined = () => undefined) {
    this.#objection = objection
  }

  readonly find = (key: string): Identity | undefined => this.#lookup(key)

  get all(): ReadonlyArray<Key> {
    return Object.values(this.#parts).flat()
  }

  /**
   * Throws if one of these keys cannot be used, and else gives the function that puts them in the place of their parts, and says if
   * any has changed. With `mayBeCut`, their file may still be being written.
   */
  prepare(parts: Readonly<Record<string, ReadonlyArray<Key>>>, mayBeCut = false): () => boolean {
    const earlier = new Map<string, Key>()
    for (const entry of Object.values({ ...this.#parts, ...parts }).flat()) {
      const { key, says } = entry
      const slip = slipIn(entry) ?? this.#objection(entry)
      if (slip !== undefined) throw new Error(says(slip))
      if (earlier.has(key))
        throw new Error(says(`has the same key as ${earlier.get(key)!.caller ?? "an earlier entry"}`))
      earlier.set(key, entry)
      if (mayBeCut && entry.endsFile && this.#isNewAndShort(key))
        throw new Error(says("may be half-saved, since it ends in a short key; if it is whole, add a line break"))
    }
    return () => {
      for (const { says } of [...earlier.values()].filter(({ key }) => this.#isNewAndShort(key)))
        say(`Warning: ${says(`has a key of under ${shortKeyLength} characters, which is easy to guess`)}`)
      this.#put(parts)
      const hasChanged = this.#hasChanged
      this.#hasChanged = false
      return hasChanged
    }
  }

  /** Revokes each key that is in none of these parts, or of those that are not given. It takes no new key, so it cannot fail. */
  narrow(parts: Readonly<Record<string, ReadonlyArray<Key> | undefined>>): void {
    const idOf = ({ caller, key }: Key): string => `${caller} ${key}`
    const before = Object.entries(this.#parts)
    const left = new Set(before.flatMap(([name, keys]) => parts[name] ?? keys).map(idOf))
    if (this.all.every((key) => left.has(idOf(key)))) return
    this.#put(Object.fromEntries(before.map(([name, keys]) => [name, keys.filter((key) => left.has(idOf(key)))])))
  }

  #isNewAndShort(key: string): boolean {
    return key.length < shortKeyLength && !this.#held.has(key)
  }

  /** The streams of each key that is gone, or is now another caller's, end. */
  #put(parts: Readonly<Record<string, ReadonlyArray<Key>>>): void {
    const before = this.#held
    const hold = ({ key, caller }: Key): Held => {
      const known = before.get(key)
      if (known !== undefined && known.written === caller) return known
      const [ending, number] = [Latch.makeUnsafe(), ++this.#count]
      return { written: caller, ending, identity: { caller: caller ?? `key-${number}`, [revoked]: ending.await } }
    }
    this.#parts = { ...this.#parts, ...parts }
    this.#held = new Map(this.all.map((entry) => [entry.key, hold(entry)]))
    this.#lookup = lookupIn(Object.fromEntries([...this.#held].map(([key, { identity }]) => [key, identity])))
    const gone = [...before].filter(([key, held]) => this.#held.get(key) !== held)
    for (const [, { ending }] of gone) ending.openUnsafe()
    this.#hasChanged ||= gone.length > 0 || this.#held.size > before.size
  }
}
