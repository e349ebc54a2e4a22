/** A server on another runtime must read and write what one on Node does. */
import fc from "fast-check"
import { expect, it } from "vitest"
import { primitives as web } from "../../../src/internal/base/web.ts"
import { primitives as node } from "../../../src/internal/base/node.ts"
import { seeded } from "../../support/stages.ts"

const text = fc.string({ unit: fc.constantFrom("a", "é", "雷", "🍵", "\ud83c", "\ufeff", "\0") })
const bytes = (length?) => fc.uint8Array({ minLength: length, maxLength: length })
const plain = (value) => (value instanceof Uint8Array ? [...value] : value)
const base64 = bytes().chain((each) =>
  fc.constantFrom(...["base64", "base64url"].map((kind) => Buffer.from(each).toString(kind)))
)

it.each([
  ["byteLength", [text]],
  ["toUtf8", [text]],
  ["detach", [text]],
  ["digest", [text]],
  ["encodeBase64", [bytes(), fc.constantFrom(undefined, "base64", "base64url")]],
  ["decodeBase64", [base64.map((each) => `${each}\n`)]],
  ["deriveKey", [bytes(32), bytes(16), text, fc.constant(44)]],
  ["encrypt", [bytes(32), bytes(12), bytes(), bytes()]]
])("%s gives the same on the web as on Node", (name, inputs) => {
  const agree = (...args) => {
    expect(plain(web[name](...args))).toEqual(plain(node[name](...args)))
  }
  fc.assert(fc.property(...inputs, agree), seeded(100))
})

it.each([
  ["the web", web, node],
  ["Node", node, web]
])("%s decrypts what the other has encrypted, and nothing altered", (_, opener, sealer) => {
  const [key, nonce, additional] = [32, 12, 3].map((length) => new Uint8Array(length).fill(length))
  const sealed = sealer.encrypt(key, nonce, additional, Uint8Array.of(1, 2))
  expect([...opener.decrypt(key, nonce, additional, sealed)]).toEqual([1, 2])
  expect(() => opener.decrypt(key, nonce, nonce, sealed)).toThrow()
  expect(() => opener.decrypt(key, nonce, additional, sealed.subarray(0, 12))).toThrow()
})
