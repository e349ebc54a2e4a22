/** Messages in the spellings that JSON allows and `JSON.stringify` never writes, and damage to them. */
import type { Random } from "./random.ts"

const keys = ["id", "method", "params", "arguments", "result", "error", "jsonrpc", "requestId", "__proto__", ""]
const characters = [
  "a",
  "7",
  " ",
  '"',
  "\\",
  "/",
  "{",
  "}",
  "[",
  "]",
  ":",
  ",",
  "\n",
  "é",
  "雷",
  "🌊",
  "\u2028",
  "\ufeff"
]
const scalars = "null true false 0 -0 7 -7 1.0 1.5 1e3 1E+21 1e-9 1e999 9007199254740993 -1790000000000000123".split(
  " "
)
const splinters = [...Buffer.from('"\\{}[]:,\r\n 0e-'), 0x00, 0x80, 0xef, 0xff]

const padded = (random: Random, json: string): string => {
  const gap = (): string => (random.oneIn(6) ? random.pick([" ", "\t", "\r", "  "]) : "")
  return gap() + json + gap()
}

const escaped = (text: string): string =>
  text.replace(/./gs, (unit) => `\\u${unit.charCodeAt(0).toString(16).padStart(4, "0")}`)

const quoted = (random: Random, text: string): string => {
  const spell = (character: string): string =>
    random.oneIn(8) ? escaped(character) : JSON.stringify(character).slice(1, -1)
  return `"${Array.from(text, spell).join("")}"`
}

const anyString = (random: Random): string =>
  random.oneIn(200)
    ? quoted(random, "x".repeat(3580 + random.below(5)))
    : quoted(random, random.upTo(8, () => random.pick(characters)).join(""))

type Member = readonly [key: string, json: string]

const objectOf = (random: Random, members: ReadonlyArray<Member>): string => {
  const texts = members.map(([key, json]) => `${padded(random, quoted(random, key))}:${padded(random, json)}`)
  return `{${random.shuffle(texts).join(",")}}`
}

const arrayOf = (random: Random, elements: ReadonlyArray<string>): string =>
  `[${padded(random, elements.map((json) => padded(random, json)).join(","))}]`

const anyMembers = (random: Random, depth: number): Array<Member> =>
  random.upTo(2, () => [random.pick(keys), anyValue(random, depth)])

const anyValue = (random: Random, depth: number): string => {
  if (depth === 0 || random.oneIn(2)) return random.oneIn(2) ? random.pick(scalars) : anyString(random)
  return random.oneIn(2)
    ? objectOf(random, anyMembers(random, depth - 1))
    : arrayOf(
        random,
        random.upTo(3, () => anyValue(random, depth - 1))
      )
}

const anySingle = (random: Random): string => {
  const params = objectOf(random, [
    ["arguments", anyValue(random, 5)],
    ["requestId", anyValue(random, 0)]
  ])
  const usual: Array<Member> = [
    ["jsonrpc", '"2.0"'],
    ["id", anyValue(random, 0)],
    ["method", quoted(random, random.pick(["tools/call", "notifications/cancelled"]))],
    ["params", params]
  ]
  return objectOf(random, [...usual.filter(() => !random.oneIn(6)), ...anyMembers(random, 2)])
}

/** Valid JSON on one line: mostly something like a message, with members missing or repeated. */
export const anyMessage = (random: Random): Buffer => {
  if (random.oneIn(20)) return Buffer.from(anyValue(random, 3))
  const json = random.oneIn(8)
    ? arrayOf(
        random,
        random.upTo(4, () => anySingle(random))
      )
    : anySingle(random)
  return Buffer.from(padded(random, json))
}

/** Half of the time, the bytes with a few of them dropped, added or changed. */
export const perhapsDamaged = (random: Random, bytes: Buffer): Buffer => {
  if (random.oneIn(2)) return bytes
  const damaged = [...bytes]
  for (let edits = 1 + random.below(3); edits > 0; edits--) {
    damaged.splice(random.below(damaged.length), random.below(3), ...random.upTo(2, () => random.pick(splinters)))
  }
  return Buffer.from(damaged)
}

export const chunksOf = (random: Random, bytes: Buffer): Array<Buffer> => {
  const longest = random.pick([2, 16, 256, 65_536])
  const chunks: Array<Buffer> = []
  for (let at = 0; at < bytes.length;) chunks.push(bytes.subarray(at, (at += random.below(longest))))
  return chunks
}
