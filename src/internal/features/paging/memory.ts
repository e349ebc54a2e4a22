/** The texts of paged results that this node holds: those that it keeps, and those on their way to Redis. */
import * as Clock from "effect/Clock"
import * as Effect from "effect/Effect"
import type * as Scope from "effect/Scope"
import { keptTextMillis, keptTextOverheadBytes, maxKeptTextBytes } from "../../base/bounds.ts"
import { inBackground, later } from "../../base/platform.ts"
import { type Lease, Pool, type Tenant } from "../../limits/pool.ts"
import { textBytes } from "../../protocol/price.ts"
import { type Texts, textsFull } from "../../store/cluster.ts"

const sweepMillis = 30_000

/** `toUtf8` would give a slice of a shared buffer for a short text, and keep all of that buffer alive. */
const encoder = new TextEncoder()
/** A page may begin with U+FEFF, which is then part of the text. */
const decoder = new TextDecoder("utf-8", { ignoreBOM: true })

interface Stored {
  readonly record: string
  readonly expires: number
  readonly lease: Lease
  /** Unlike a string, this takes just what it is counted as, and lies outside the heap. */
  readonly utf8: Uint8Array
}

/** They may take half of the memory, and are the first thing that their caller gives up. */
export const memoryTexts: (memory: Pool) => Effect.Effect<Texts, never, Scope.Scope> = Effect.fnUntraced(function* (
  memory: Pool
) {
  const clock = yield* Clock.Clock
  const pool = new Pool(Math.min(maxKeptTextBytes, memory.capacity / 2), { within: [memory, 1] })
  /** Oldest first. */
  const texts = new Map<string, Stored>()
  let isSweeping = false

  /** Apart from `keep`, whose closures would hold on to the text as a string too. */
  const tenantOf = (id: string): Tenant => ({ cut: () => texts.delete(id) })
  const dropBefore = (time: number): void => {
    for (const { expires, lease } of texts.values()) {
      if (expires >= time) return
      lease.cut()
    }
  }
  const expire = (): void => dropBefore(clock.currentTimeMillisUnsafe())
  /** An idle server gives the memory back too. */
  const sweep = (): void => {
    expire()
    isSweeping = texts.size > 0
    if (isSweeping) inBackground(later(sweep, sweepMillis))
  }
  yield* Effect.addFinalizer(() => Effect.sync(() => dropBefore(Infinity)))

  return {
    keep: ({ id, caller, record, bytes }, text) =>
      Effect.suspend(() => {
        expire()
        const lease = pool.take(caller, bytes + keptTextOverheadBytes, tenantOf(id))
        if (lease === undefined) return Effect.fail(textsFull())
        lease.mark("stalled")
        texts.set(id, {
          record,
          expires: clock.currentTimeMillisUnsafe() + keptTextMillis,
          lease,
          utf8: encoder.encode(text)
        })
        if (!isSweeping) sweep()
        return Effect.void
      }),
    record: (id) =>
      Effect.sync(() => {
        expire()
        return texts.get(id)?.record
      }),
    read: (id, start, length) =>
      Effect.sync(() => {
        const stored = texts.get(id)
        // A text that is being read is the last of its caller's to go.
        stored?.lease.mark("stalled")
        return decoder.decode(stored?.utf8.subarray(start, start + length))
      })
  } satisfies Texts
})

/** A text is charged until Redis has all of it. */
export const chargedTexts = (texts: Texts, memory: Pool): Texts => ({
  ...texts,
  keep: (kept, text) =>
    Effect.acquireUseRelease(
      Effect.sync(() => memory.take(kept.caller, textBytes(text, kept.bytes))),
      (lease) => (lease === undefined ? Effect.fail(textsFull()) : texts.keep(kept, text)),
      (lease) => Effect.sync(() => lease?.release())
    )
})
