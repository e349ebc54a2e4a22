/** Each target makes one input, shows it to `note`, and throws if a parser gets it wrong. */
import assert from "node:assert/strict"
import { isUtf8 } from "node:buffer"
import * as Effect from "effect/Effect"
import * as Stream from "effect/Stream"
import * as Frame from "sluice-mcp/Frame"
import * as Limits from "sluice-mcp/Limits"
import * as Rpc from "sluice-mcp/Rpc"
import { fromCursor, toCursor } from "../../src/internal/server/methods/cursor.ts"
import { elementsOf, sourceAt } from "../../src/internal/protocol/source.ts"
import { anyMessage, chunksOf, perhapsDamaged } from "./inputs.ts"
import { assertEcho, assertId, depthOf, isId, isObject, isTooLong, kindOf, linesOf, parse } from "./oracle.ts"
import type { Random } from "./random.ts"

export type Target = (random: Random, note: (input: Buffer) => Buffer) => void

const collect = <A>(stream: Stream.Stream<A>): Array<A> => Effect.runSync(Stream.runCollect(stream))

const decode = (chunks: ReadonlyArray<Buffer>, maxMessageBytes: number): Array<Frame.Frame | Frame.Refusal> =>
  collect(Frame.decode({ maxMessageBytes })(Stream.fromArray(chunks)))

const framing: Target = (random, note) => {
  const pieces = random.upTo(5, () => [
    Buffer.from(random.oneIn(8) ? "\ufeff" : ""),
    perhapsDamaged(random, anyMessage(random)),
    Buffer.from(random.pick(["\n", "\n", "\r\n", "\n\n", "\n \r\n", ""]))
  ])
  const input = note(Buffer.concat(pieces.flat()))
  const lines = linesOf(input)
  const { length } = random.shuffle(lines).find((line) => line.length >= 8) ?? { length: 8 }
  const bound = length + random.pick([-1, 0, 0, 1, 5])
  const expected = lines.flatMap((line): Array<unknown> => {
    if (line.length > bound) return ["InputLimit"]
    if (!isUtf8(line)) return ["ParseError"]
    return line.toString().trim() === "" ? [] : [{ _tag: "Frame", text: line.toString(), bytes: line.length }]
  })
  const frames = decode(chunksOf(random, input), bound)
  assert.deepEqual(
    frames.map((frame) => (frame._tag === "Frame" ? frame : frame.error._tag)),
    expected
  )
}

const idScan: Target = (random, note) => {
  const [line = Buffer.of()] = linesOf(perhapsDamaged(random, anyMessage(random)))
  if (note(line).length < 3) return
  const bound = random.below(line.length - 1)
  const [split] = decode(chunksOf(random, line), bound)
  const [whole] = decode([line], bound)
  assert.ok(split?._tag === "Refusal" && whole?._tag === "Refusal")
  assert.deepEqual([split.id, split.of], [whole.id, whole.of])
  // Whatever was sent, the id goes into a reply as it is.
  if (split.id !== undefined) assert.match(typeof JSON.parse(split.id), /string|number/)

  const message = parse(line)
  if (message === undefined) return
  assertId(split.id, message, line.toString())
  assert.equal(split.of, kindOf(message))
}

/** The tag of the message, or of the refusal, that one member of a frame should become. */
const verdictOn = (message: unknown, text: string, limits: Limits.Limits, outerLevels: number): string => {
  if (!isObject(message)) return "InvalidRequest"
  const kind = kindOf(message)
  if (isTooLong(message.id)) return "InputEnvelope"
  if (outerLevels + depthOf(message) > limits.maxDepth) return "InputLimit"
  if (kind === "response") return "Response"
  if (message.jsonrpc !== "2.0" || typeof message.method !== "string") return "InvalidRequest"
  if (kind === "notification") return "Notification"
  if (!isId(message.id)) return "InvalidRequest"
  const params = message.params ?? {}
  if (!isObject(params)) return "InvalidParams"
  if (params.arguments === undefined || params.arguments === null) return "Request"
  const source = sourceAt(text, ["params", "arguments"])
  assert.deepEqual([JSON.parse(source), source], [params.arguments, source.trim()])
  return Buffer.byteLength(source) > limits.maxInputBytes ? "ArgumentLimit" : "Request"
}

const assertRead = (read: Rpc.Incoming | undefined, text: string, limits: Limits.Limits, outerLevels: number): void => {
  const message: unknown = JSON.parse(text)
  assert.ok(read !== undefined && read._tag !== "Batch")
  assert.equal(read._tag === "Refusal" ? read.error._tag : read._tag, verdictOn(message, text, limits, outerLevels))
  const params = isObject(message) && isObject(message.params) ? message.params : {}
  if (read._tag !== "Notification") assertId(read.id, message, text)
  else assertEcho(read.cancels, read.method === "notifications/cancelled" ? params.requestId : undefined, text)
  if (read._tag === "Refusal") assert.equal(read.of, kindOf(message))
  if (read._tag === "Request") assert.deepEqual(read.params, params)
}

const handshake = '{"jsonrpc":"2.0","id":0,"method":"initialize","params":{"protocolVersion":"2025-03-26"}}'

const envelope: Target = (random, note) => {
  const text = note(perhapsDamaged(random, anyMessage(random))).toString()
  const limits = {
    ...Limits.defaults,
    maxInputBytes: 1 + random.below(60),
    maxDepth: 2 + random.below(6),
    maxBatchSize: 3
  }
  const frames = [handshake, text].map((each) => ({
    _tag: "Frame" as const,
    text: each,
    bytes: Buffer.byteLength(each)
  }))
  const [, read] = collect(Rpc.filter(limits)(Stream.fromArray(frames)))
  const refusal = read?._tag === "Refusal" ? read.error._tag : undefined

  const value = parse(Buffer.from(text))
  if (value === undefined) return assert.equal(refusal, "ParseError")
  if (!Array.isArray(value)) return assertRead(read, text, limits, 0)
  const elements = elementsOf(text)
  assert.deepEqual(
    elements.map((element): unknown => JSON.parse(element)),
    value
  )
  if (value.length === 0) return assert.equal(refusal, "InvalidRequest")
  if (value.length > limits.maxBatchSize) return assert.equal(refusal, "BatchUnsupported")
  assert.ok(read?._tag === "Batch" && read.members.length === value.length)
  elements.forEach((element, index) => assertRead(read.members[index], element, limits, 1))
}

const cursors: Target = (random, note) => {
  const [list = "", other = ""] = random.shuffle(["tools", "prompts", "resources", "resourceTemplates"])
  const position = { order: random.below(10 ** random.below(13)), skip: random.below(10 ** random.below(13)) }
  const given = toCursor(list, position)
  note(Buffer.from(given))
  assert.deepEqual([fromCursor(list, given), fromCursor(other, given)], [position, undefined])

  // Damage to the cursor, or to what it encodes, gives either nothing or a position with exactly that cursor.
  const forged = random.oneIn(2)
    ? perhapsDamaged(random, Buffer.from(given)).toString()
    : perhapsDamaged(random, Buffer.from(given, "base64url")).toString("base64url")
  note(Buffer.from(forged))
  const found = fromCursor(list, forged)
  if (found === undefined) return
  assert.ok([found.order, found.skip].every((count) => Number.isSafeInteger(count) && count >= 0))
  assert.equal(toCursor(list, found), forged)
}

export const targets: Readonly<Record<string, Target>> = { framing, "id scan": idScan, envelope, cursors }
