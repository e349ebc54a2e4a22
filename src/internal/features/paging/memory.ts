/** The texts of paged results on a single node. They are kept as UTF-8, so that each takes just what it is counted as. */
import * as Clock from "effect/Clock"
import * as Effect from "effect/Effect"
import type * as Scope from "effect/Scope"
import { keptTextMillis, keptTextOverheadBytes, KiB, maxKeptTextBytes } from "../../base/bounds.ts"
import { inBackground, later } from "../../base/platform.ts"
import { anonymous, type KeptText, type Texts, textsFull } from "../../store/cluster.ts"
import { Holdings } from "../../store/holdings.ts"

const sweepMillis = 30_000

/** `toUtf8` would give a slice of a shared buffer for a short text, and keep all of that buffer alive. */
const encoder = new TextEncoder()
/** A page may begin with U+FEFF, which is then part of the text. */
const decoder = new TextDecoder("utf-8", { ignoreBOM: true })

interface Stored extends KeptText {
  readonly expires: number
  utf8?: Uint8Array
}

const weigh = ({ bytes }: KeptText): number => bytes + keptTextOverheadBytes

export const memoryTexts: Effect.Effect<Texts, never, Scope.Scope> = Effect.gen(function* () {
  const clock = yield* Clock.Clock
  /** Oldest first. */
  const texts = new Map<string, Stored>()
  const accounts = new Holdings(KiB)
  /** The texts of anonymous peers, by owner. */
  const guests = new Holdings(KiB)
  let total = 0
  let isSweeping = false
  yield* Effect.addFinalizer(() => Effect.sync(() => texts.clear()))

  const drop = (stored: Stored): void => {
    texts.delete(stored.id)
    accounts.remove(stored.account, stored.id, weigh(stored))
    guests.remove(stored.owner, stored.id, weigh(stored))
    total -= weigh(stored)
  }
  const expire = (): void => {
    const now = clock.currentTimeMillisUnsafe()
    for (const stored of texts.values()) {
      if (stored.expires >= now) return
      drop(stored)
    }
  }
  /** An idle server gives the memory back too. */
  const sweep = (): void => {
    expire()
    isSweeping = texts.size > 0
    if (isSweeping) inBackground(later(sweep, sweepMillis))
  }
  const nextToGo = ({ id, account, owner }: KeptText): Stored | undefined => {
    const canGo = (other: string): boolean => other !== id
    const chosen = texts.get(accounts.nextToGo(canGo, account) ?? "")
    if (chosen?.account !== anonymous) return chosen
    return texts.get(guests.nextToGo(canGo, account === anonymous ? owner : undefined) ?? "")
  }

  return {
    keep: (kept, text) =>
      Effect.suspend(() => {
        expire()
        const stored: Stored = { ...kept, expires: clock.currentTimeMillisUnsafe() + keptTextMillis }
        texts.set(kept.id, stored)
        accounts.use(kept.account, kept.id, weigh(kept))
        if (kept.account === anonymous) guests.use(kept.owner, kept.id, weigh(kept))
        total += weigh(kept)
        // oxlint-disable-next-line no-unmodified-loop-condition
        while (total > maxKeptTextBytes) drop(nextToGo(kept) ?? stored)
        if (!texts.has(kept.id)) return Effect.fail(textsFull())
        stored.utf8 = encoder.encode(text)
        if (!isSweeping) sweep()
        return Effect.void
      }),
    record: (id) =>
      Effect.sync(() => {
        expire()
        return texts.get(id)?.record
      }),
    read: (id, start, length) => Effect.sync(() => decoder.decode(texts.get(id)?.utf8?.subarray(start, start + length)))
  } satisfies Texts
})
