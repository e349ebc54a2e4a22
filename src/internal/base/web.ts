/** The primitives on a runtime that has only the web's standard APIs. Web Crypto is not used, since it is asynchronous. */
import { gcm } from "@noble/ciphers/aes.js"
import { hkdf } from "@noble/hashes/hkdf.js"
import { sha256 } from "@noble/hashes/sha2.js"
import * as Base64 from "effect/encoding/Base64"
import * as Base64Url from "effect/encoding/Base64Url"
import * as Result from "effect/Result"
import type { Primitives } from "./primitives.ts"

const encoder = new TextEncoder()
const decoder = new TextDecoder("utf-8", { ignoreBOM: true })

/** Some of these runtimes lend Node's `AsyncLocalStorage`. An import of it would fail on the others. */
// oxlint-disable-next-line no-restricted-globals
const asyncHooks = globalThis.process?.getBuiltinModule?.("node:async_hooks")

export const primitives: Primitives = {
  // What an isolate of workerd has. No web API tells.
  heapLimit: () => 128 * 2 ** 20,
  byteLength: (text) => (/\P{ASCII}/u.test(text) ? encoder.encode(text).length : text.length),
  allocate: (length) => new Uint8Array(length),
  toUtf8: (text) => encoder.encode(text),
  detach: (text) => decoder.decode(encoder.encode(text)),
  encodeBase64: (bytes, alphabet) => (alphabet === "base64url" ? Base64Url : Base64).encode(bytes),
  decodeBase64: (text) => {
    const plain = text
      .replaceAll("+", "-")
      .replaceAll("/", "_")
      .replace(/[^\w-]/g, "")
    const whole = plain.length % 4 === 1 ? plain.slice(0, -1) : plain
    return Result.getOrElse(Base64Url.decode(whole), () => new Uint8Array(0))
  },
  captureContext: () => ({
    runInAsyncScope: asyncHooks?.AsyncLocalStorage.snapshot() ?? ((work) => work()),
    keep: () => {},
    release: () => {},
    resume: (work) => work()
  }),
  makeAsyncStorage: () => asyncHooks && new asyncHooks.AsyncLocalStorage(),
  appenderTo: undefined,
  nextTurn: (callback) => void setTimeout(callback, 0),
  holdRequest: undefined,
  later: (callback, millis) => setTimeout(callback, millis),
  cancelLater: (timer) => clearTimeout(timer),
  inBackground: (timer) => timer,
  digest: (text) => Base64Url.encode(sha256(encoder.encode(text))),
  deriveKey: (key, salt, info, length) => hkdf(sha256, key, salt, encoder.encode(info), length),
  encrypt: (key, nonce, additional, plaintext) => gcm(key, nonce, additional).encrypt(plaintext),
  decrypt: (key, nonce, additional, sealed) => gcm(key, nonce, additional).decrypt(sealed)
}
