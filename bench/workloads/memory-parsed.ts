/**
 * What V8 allocates for JSON of each costly shape, beside the server's estimate of it. It fails if an estimate is too low.
 * Run it on each new version of Node: `node --expose-gc build/bench/workloads/memory-parsed.js`.
 */
// The estimate is not exported, and the bundle has no module of its own for it.
import { parsedBytes } from "../../src/internal/limits/costly.ts"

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
  "nested objects with new keys": nested(newKey),
  "nested objects with both": nested(() => `${newKey()}:0,"34"`),
  "6 integer keys": sparse(6, 142),
  "22 integer keys": sparse(22, 574),
  "86 integer keys": sparse(86, 2302),
  "one new key": object(1, () => `${newKey()}:${newKey()}`),
  "100 new keys": object(100, () => `${newKey()}:${newKey()}`),
  "nested arrays": () => `${"[".repeat(120)}${newKey()}${"]".repeat(120)}`,
  "empty objects": () => "{}",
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

const heapUsed = () => {
  globalThis.gc!()
  globalThis.gc!()
  return process.memoryUsage().heapUsed
}

const frameOf = (element: () => string) => {
  let elements = element()
  while (elements.length < 240_000) elements += `,${element()}`
  const utf8 = Buffer.from(`[${elements}]`)
  return { _tag: "Frame", text: utf8.toString(), bytes: utf8.length } as const
}

// The frames are made first and nothing is let go, since what is freed during a measurement would be taken off it.
const frames = Object.entries(shapes).map(([name, element]) => [name, frameOf(element)] as const)
const kept: Array<unknown> = []

const measure = (frame: ReturnType<typeof frameOf>) => {
  const before = heapUsed()
  kept.push(JSON.parse(frame.text))
  visit(kept.at(-1))
  const real = heapUsed() - before
  if (real > parsedBytes(frame)) process.exitCode = 1
  return { measured: +(real / frame.bytes).toFixed(1), estimated: +(parsedBytes(frame) / frame.bytes).toFixed(1) }
}

console.log("Bytes of heap for each byte of JSON")
console.table(Object.fromEntries(frames.map(([name, frame]) => [name, measure(frame)])))
