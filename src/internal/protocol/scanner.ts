/** Reads the envelope of a frame that is too long to keep, in constant memory, as its bytes are discarded. */
import { maxIdBytes } from "../base/bounds.ts"
import type { Target } from "./messages.ts"
import { echoOf, isTooLong, type Refusal } from "./messages.ts"

const QUOTE = 0x22
const COMMA = 0x2c
const COLON = 0x3a
const BACKSLASH = 0x5c
const OPEN_BRACKET = 0x5b
const CLOSE_BRACKET = 0x5d
const OPEN_BRACE = 0x7b
const CLOSE_BRACE = 0x7d
const SPACE = 0x20
const LOWER_N = 0x6e

/** An id may spell each byte of its echo as a six-byte escape. */
const maxTokenBytes = 6 * maxIdBytes
/** The longest key that matters, `"method"`, spelled the same way. */
const maxKeyBytes = 6 * 6 + 2
/** The longest method that names an item, `"prompts/get"`. */
const maxMethodBytes = 6 * 11 + 2

const utf8 = new TextDecoder("utf-8", { fatal: true })

export class Scanner {
  #depth = 0
  #inString = false
  #escaped = false
  #state: "before" | "inside" | "closed" | "other" = "before"
  /** The key being read, or the id, the method or `params.name`; anything else is skipped. */
  #token = new Uint8Array(maxTokenBytes)
  #length = 0
  #room = 0
  #key: unknown
  #id: string | undefined
  #method: "absent" | "string" | "other" = "absent"
  readonly #seen = { id: false, outcome: false }
  readonly #target: { method: unknown; name: unknown } = { method: undefined, name: undefined }
  #inParams = false
  #inName = false
  #broken = false

  /** The method and the `params.name` that `JSON.parse` would find. */
  get target(): Target {
    return this.#target
  }

  /** The top-level id that `JSON.parse` would find, if it can be echoed. */
  get id(): string | undefined {
    return this.#id
  }

  /** A frame that does not clearly say otherwise counts as a request, so that its sender hears of the refusal. */
  get kind(): Refusal["of"] {
    const { id, outcome } = this.#seen
    if (this.#state !== "closed" || this.#method === "other") return "request"
    if (this.#method === "string") return id ? "request" : "notification"
    return outcome ? "response" : "request"
  }

  feed(bytes: Uint8Array): void {
    for (let at = 0; at < bytes.length && (this.#state === "inside" || this.#state === "before"); at++) {
      if (this.#inString && !this.#escaped && this.#length > this.#room) {
        // The bulk of a long frame is strings that nobody keeps.
        while (at < bytes.length - 1 && bytes[at] !== QUOTE && bytes[at] !== BACKSLASH) at++
      }
      const byte = bytes[at]!
      if (this.#inString) this.#stringByte(byte)
      else if (this.#state === "before") this.#leadingByte(byte)
      else if (byte > SPACE) this.#structuralByte(byte)
    }
  }

  #leadingByte(byte: number): void {
    if (byte === OPEN_BRACE) {
      this.#state = "inside"
      this.#depth = 1
      this.#expect(maxKeyBytes)
    } else if (byte === OPEN_BRACKET || byte === QUOTE) this.#state = "other"
  }

  #stringByte(byte: number): void {
    this.#keep(byte)
    if (this.#escaped) this.#escaped = false
    else if (byte === BACKSLASH) this.#escaped = true
    else if (byte === QUOTE) this.#inString = false
  }

  #structuralByte(byte: number): void {
    if (this.#depth === 1 && byte === COLON) return this.#endKey()
    if (this.#depth === 1 && (byte === COMMA || byte === CLOSE_BRACE)) return this.#endValue(byte === CLOSE_BRACE)
    if (this.#depth === 2 && this.#inParams && (byte === COLON || byte === COMMA || byte === CLOSE_BRACE)) {
      return this.#paramsByte(byte)
    }
    this.#keep(byte)
    if (this.#depth === 1) this.#inParams = byte === OPEN_BRACE && this.#key === "params"
    if (this.#depth === 1 && this.#inParams) this.#expect(maxKeyBytes)
    if (byte === QUOTE) this.#inString = true
    else if (byte === OPEN_BRACE || byte === OPEN_BRACKET) this.#depth++
    else if (byte === CLOSE_BRACE || byte === CLOSE_BRACKET) this.#depth--
  }

  /** Ends a key or a value of `params`. */
  #paramsByte(byte: number): void {
    if (this.#inName) this.#target.name = this.#string()
    this.#inName = byte === COLON && this.#isName()
    this.#expect(this.#inName ? maxTokenBytes : byte === COMMA ? maxKeyBytes : 0)
    if (byte === CLOSE_BRACE) this.#depth--
  }

  #endKey(): void {
    const key = (this.#key = this.#parse()?.value)
    if (key === "id") this.#seen.id = true
    else if (key === "result" || key === "error") this.#seen.outcome = true
    else if (key === "params") this.#target.name = undefined
    this.#expect(key === "id" ? maxTokenBytes : key === "method" ? maxMethodBytes : 0)
  }

  #endValue(last: boolean): void {
    if (this.#key === "id") {
      const token = this.#parse()
      const id = token && echoOf(token.value, token.text, [])
      this.#id = id === undefined || isTooLong(id) ? undefined : id
    } else if (this.#key === "method") {
      this.#method = this.#length > 0 && this.#token[0] === QUOTE ? "string" : "other"
      this.#target.method = this.#string()
    }
    this.#key = undefined
    this.#expect(maxKeyBytes)
    if (last) this.#state = "closed"
  }

  #expect(room: number): void {
    this.#length = 0
    this.#room = room
  }

  /** `#length` ends one past `#room` for a token that did not fit. */
  #keep(byte: number): void {
    if (this.#length < this.#room) this.#token[this.#length] = byte
    if (this.#length <= this.#room) this.#length++
  }

  /** A frame can be all keys, so only one that starts as `"name"` does, plain or escaped, is decoded. */
  #isName(): boolean {
    return (
      (this.#token[1] === LOWER_N || this.#token[1] === BACKSLASH) && this.#length >= 6 && this.#string() === "name"
    )
  }

  /** The token, if it is a string. A fault in it does not end the search for the id. */
  #string(): unknown {
    if (this.#broken || this.#length === 0 || this.#length > this.#room || this.#token[0] !== QUOTE) return undefined
    try {
      return JSON.parse(utf8.decode(this.#token.subarray(0, this.#length)))
    } catch {
      // A throw is slow, and a frame could be made of faults.
      this.#broken = true
      return undefined
    }
  }

  #parse(): { readonly text: string; readonly value: unknown } | undefined {
    // What starts with a letter or a bracket is neither a key nor an id.
    if (this.#length === 0 || this.#length > this.#room || this.#token[0]! > 0x39) return undefined
    try {
      const text = utf8.decode(this.#token.subarray(0, this.#length))
      return { text, value: JSON.parse(text) }
    } catch {
      this.#state = "other"
      return undefined
    }
  }
}
