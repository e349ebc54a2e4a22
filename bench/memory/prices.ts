/** Fails if V8 allocates more for JSON of a costly shape than its price. Run it with `--expose-gc` on each new Node. */
import * as Effect from "effect/Effect"
// These are not exported, and the bundle has no modules of their own for them.
import { parsedBytes, priceOf } from "../../src/internal/protocol/price.ts"
import type { Codec } from "../../src/internal/schema/codec.ts"
import { compileArguments, decodeLeniently } from "../../src/internal/schema/compile.ts"
import { percent, table } from "../report/format.ts"
import { inputs } from "./inputs.ts"

let keys = 0
/** Each new key costs a string, and as a rule a hidden class. */
const newKey = () => `"${(keys++).toString(36)}_"`
const nested = (members: () => string) => () =>
  `${Array.from({ length: 120 }, () => `{${members()}:`).join("")}0${"}".repeat(120)}`
const object = (size: number, member: (index: number) => string) => () =>
  `{${Array.from({ length: size }, (_, index) => member(index)).join(",")}}`
/** Up to some `last`, V8 gives an object a slot for every integer below its highest key. */
const sparse = (size: number, last: number) => object(size, (index) => `"${index < size - 1 ? index : last}":0`)

const shapes: Record<string, () => string> = {
  "nested objects with the key 34": nested(() => '"34"'),
  "the same, and new keys": nested(() => `${newKey()}:0,"34"`),
  "6 integer keys": sparse(6, 142),
  "22 integer keys": sparse(22, 574),
  "the key 1023": () => '{"1023":0}',
  "the keys 1023 and 2570": () => '{"1023":0,"2570":0}',
  "one new key": object(1, () => `${newKey()}:${newKey()}`),
  "100 new keys": object(100, () => `${newKey()}:${newKey()}`),
  "nested arrays": () => `${"[".repeat(120)}${newKey()}${"]".repeat(120)}`,
  "boxed numbers": () => `[null${",-0".repeat(1000)}]`,
  "short strings": () => `"雷${keys++}"`,
  "rows of data": () => JSON.stringify({ id: keys++, name: `Customer ${keys}`, total: keys / 7, paid: true }),
  prose: () => `"雷${"Some words, and then a few more of them. ".repeat(3000)}"`
}

/** As the check of depth does. Going over an object's keys adds a list of them to its hidden class. */
const visit = (value: unknown) => {
  if (Array.isArray(value)) value.forEach(visit)
  else if (typeof value === "object") for (const key in value) visit((value as Record<string, unknown>)[key])
}

/** Some things are freed only by a second collection. */
const heapUsed = () => (globalThis.gc!(), globalThis.gc!(), process.memoryUsage().heapUsed)
const codecs = await Promise.all(Object.values(inputs).map((schema) => Effect.runPromise(compileArguments(schema))))

/** The arguments of a call. Elements that are not objects go in the one row's member. */
const argumentsOf = (element: () => string, asText: boolean) => {
  let elements = element()
  while (elements.length < 60_000) elements += `,${element()}`
  const rows = elements.startsWith("{") ? `[${elements}]` : `[{"a":[${elements}]}]`
  return Buffer.from(`{"until":0,"bytes":0,"rows":${asText ? JSON.stringify(rows) : rows}}`).toString()
}

// Nothing is let go, since what is freed during a measurement would be taken off it.
const kept: Array<unknown> = []

const measure = (text: string, codec?: Codec) => {
  const price = (codec ? priceOf : parsedBytes)(text, Buffer.byteLength(text))
  const before = heapUsed()
  const parsed: unknown = JSON.parse(text)
  visit(parsed)
  kept.push(text, parsed, codec && Effect.runSync(decodeLeniently(codec, parsed, 128)))
  return (heapUsed() - before) / price
}

const sharesOf = (element: () => string) => [
  measure(argumentsOf(element, false)),
  ...codecs.map((codec) => measure(argumentsOf(element, false), codec)),
  Math.max(...codecs.map((codec) => measure(argumentsOf(element, true), codec)))
]

// The first use compiles the code.
sharesOf(() => "{}")
const shares = Object.values(shapes).map(sharesOf)
const rows = Object.keys(shapes).map((name, at) => [name, ...shares[at]!.map(percent)])
// The price of prose is exact, and a measurement is not.
if (Math.max(...shares.flat()) > 1.02) process.exitCode = 1
console.log(table(["Heap, as a share of the price", "parsed", ...Object.keys(inputs), "repaired"], rows))
