/** The pipes of a child, read and written so that it can neither fill our memory nor hold our event loop. */
import * as Effect from "effect/Effect"
import * as Latch from "effect/Latch"
import type { Readable, Writable } from "node:stream"
import { setImmediate as nextTurn } from "node:timers/promises"
import { KiB, MiB } from "../../base/bounds.ts"
import { stringify } from "../../base/json.ts"
import type { Lease } from "../../limits/pool.ts"
import type { Send } from "../transport.ts"
import { Collector, LF, split } from "../../protocol/collector.ts"
import type { Frame, Refusal } from "../../protocol/messages.ts"

/** A message waits with its sender while this much is unsent. */
export const maxUnsentBytes: number = MiB
/** The rest of a longer line on stderr is dropped. */
export const maxStderrLineBytes: number = 4 * KiB

/** What is read from one pipe before the event loop gets a turn. Node alone would read 2 MiB, or a million lines. */
const linesPerTurn = 64
const bytesPerTurn = 64 * KiB

/** `read` does its work a few lines at a time, and yields how many. This resolves when the last chunk is finished. */
const readInTurns = async (stream: Readable, read: (chunk: Buffer) => Iterable<number>): Promise<void> => {
  let lines = 0
  let bytes = 0
  let wake = (): void => {}
  // Node resumes a child's paused streams when it exits, so chunks are pulled. Its async iterator costs more per chunk.
  stream.on("readable", () => wake()).on("close", () => wake())
  while (!stream.destroyed) {
    const chunk: Buffer | null = stream.read()
    if (chunk === null) {
      await new Promise<void>((resolve) => (wake = resolve))
      continue
    }
    bytes += chunk.length
    for (const count of read(chunk)) {
      lines += count
      if (lines < linesPerTurn && bytes < bytesPerTurn) continue
      await nextTurn()
      lines = bytes = 0
    }
  }
}

export const readFrames = (
  stream: Readable,
  maxBytes: number,
  lease: Lease,
  receive: (frame: Frame | Refusal) => void
): Promise<void> => {
  const collector = new Collector(maxBytes, lease)
  return readInTurns(stream, function* (chunk) {
    for (const frames of split([chunk], collector)) {
      for (const frame of frames) receive(frame)
      yield frames.length
    }
  }).finally(() => lease.release())
}

export const readLog = (stream: Readable, onLine: (line: string) => void): Promise<void> => {
  const held = Buffer.allocUnsafe(maxStderrLineBytes)
  let length = 0
  const flush = (): void => {
    const line = held.toString("utf8", 0, length).trimEnd()
    length = 0
    if (line !== "") onLine(line)
  }
  return readInTurns(stream, function* (chunk) {
    let start = 0
    for (let end = chunk.indexOf(LF); end !== -1; end = chunk.indexOf(LF, start)) {
      length += chunk.copy(held, length, start, end)
      start = end + 1
      flush()
      yield 1
    }
    length += chunk.copy(held, length, start)
    yield 0
  }).then(flush)
}

/** The messages of one turn share a write. One that is interrupted while it waits for room is never sent. */
export const writeLines = (stream: Writable, lease: Lease): Send => {
  const room = Latch.makeUnsafe(true)
  let lines: Array<Buffer> = []
  const flush = (): void => {
    const bytes = lines.length === 1 ? lines[0]! : Buffer.concat(lines)
    lines = []
    stream.write(bytes, () => {
      lease.set(lease.amount - bytes.length)
      if (lease.amount < maxUnsentBytes) Latch.openUnsafe(room)
    })
  }
  const sendLater: Send = (message) => {
    Latch.closeUnsafe(room)
    return Effect.flatMap(room.await, () => send(message))
  }
  const send: Send = (message) => {
    const unsent = lease.amount
    const line = unsent < maxUnsentBytes ? Buffer.from(`${stringify(message)}\n`) : undefined
    // With nothing unsent, no write would end the wait, and the message may be the cancel that frees memory.
    if (line === undefined || !(lease.makeRoom(unsent + line.length) || unsent === 0)) return sendLater(message)
    lease.set(unsent + line.length)
    if (lines.push(line) === 1) process.nextTick(flush)
    return Effect.void
  }
  return send
}
