/** The two stores of texts, held to one contract. */
import { it as effectIt } from "@effect/vitest"
import * as Context from "effect/Context"
import * as Effect from "effect/Effect"
import * as Exit from "effect/Exit"
import * as Layer from "effect/Layer"
import * as Scope from "effect/Scope"
import * as TestClock from "effect/testing/TestClock"
import { describe, expect, it, onTestFinished } from "vitest"
import { KiB, MiB } from "../../../../src/internal/base/bounds.ts"
import { anonymous, Cluster } from "../../../../src/internal/store/cluster.ts"
import { Pool } from "../../../../src/internal/limits/pool.ts"
import { chargedTexts, memoryTexts } from "../../../../src/internal/features/paging/memory.ts"
import * as Redis from "../../../../src/Redis.ts"
import { describeEachRedis, ownRedis } from "../../../support/redis.ts"

const opener = (make) => async () => {
  const opening = await make()
  const scope = Scope.makeUnsafe()
  onTestFinished(() => Effect.runPromise(Scope.close(scope, Exit.void)))
  const texts = await Effect.runPromise(Scope.provide(opening, scope))
  const ids = []
  /** An id starts with its owner's letter. Those in capitals are anonymous sessions. */
  const put = (id: string, text: string) => {
    const [owner] = id
    const account = owner < "a" ? anonymous : owner
    ids.push(id)
    const caller = account === anonymous ? undefined : owner
    return Effect.runPromise(
      texts.keep({ id, caller, account, owner, record: id, bytes: Buffer.byteLength(text) }, text)
    )
  }
  const keep = async (weights) => {
    for (const [id, weight] of Object.entries(weights)) await put(id, "x".repeat(weight * MiB - KiB))
  }
  const kept = async () =>
    (await Promise.all(ids.map((id) => Effect.runPromise(texts.record(id, "a"))))).filter(Boolean).join(" ")
  return { put, keep, kept, read: (...range) => Effect.runPromise(texts.read(...range, "a")) }
}

const contract = (make) => {
  const open = opener(make)

  it("gives back a text as it was, wherever its surrogate pairs fall", async () => {
    const { put, read } = await open()
    const text = `\ufeff${"🍵".repeat(300_000)}`
    await put("a1", text)
    expect((await read("a1", 0, 2 * MiB)) === text).toBe(true)
    expect([await read("a1", 7, 8), await read("a2", 0, 8)]).toEqual(["🍵🍵", ""])
  })

  it("holds exactly 64 MiB, and then takes the oldest text of whoever has most", async () => {
    const { put, keep, kept, read } = await open()
    await keep({ q1: 1, g1: 21, g2: 21, g3: 21 })
    expect(await kept()).toBe("q1 g1 g2 g3")
    await put("q2", "x")
    expect([await kept(), await read("g1", 0, 1)]).toEqual(["q1 g2 g3 q2", ""])
    await keep({ g4: 21 })
    expect(await kept()).toBe("q1 g3 q2 g4")
  })

  it("refuses a text rather than take from those who hold less", async () => {
    const { keep, kept } = await open()
    await keep({ a1: 15, b1: 15, c1: 15 })
    await expect(keep({ g1: 20 })).rejects.toThrow("no room")
    await keep({ d1: 19 })
    expect(await kept()).toBe("a1 b1 c1 d1")
  })
}

describe("In memory", () => {
  const make = () => memoryTexts(new Pool(Infinity))
  contract(make)

  it("counts anonymous sessions as one caller, whose text that was read longest ago gives way", async () => {
    const { keep, kept, read } = await opener(make)()
    await keep({ k1: 24, Q1: 1, G1: 13, G2: 13, H1: 13 })
    await read("Q1", 0, 1)
    await keep({ H2: 1 })
    expect(await kept()).toBe("k1 Q1 G2 H1 H2")
  })

  effectIt.effect("keeps a text for exactly 10 minutes", () =>
    Effect.gen(function* () {
      const texts = yield* make()
      yield* texts.keep({ id: "1", account: "a", owner: "a", record: "kept", bytes: 1 }, "x")
      yield* TestClock.adjust("10 minutes")
      expect(yield* texts.record("1", "a")).toBe("kept")
      yield* TestClock.adjust(1)
      expect(yield* texts.record("1", "a")).toBeUndefined()
    })
  )
})

describeEachRedis("On Redis", (program) => {
  const make = async () => {
    const { url } = await ownRedis(program)
    return Effect.map(Layer.build(Redis.layer({ url })), (context) => Context.get(context, Cluster).texts)
  }
  contract(make)

  it("counts anonymous sessions as one caller, of which the greediest gives way", async () => {
    const { keep, kept } = await opener(make)()
    await keep({ k1: 24, Q1: 1, G1: 13, G2: 13, H1: 13, H2: 1 })
    expect(await kept()).toBe("k1 Q1 G2 H1 H2")
    await keep({ j1: 13 })
    expect(await kept()).toBe("k1 Q1 G2 H2 j1")
  })

  it("charges a text while it is on its way", () =>
    make().then((opening) =>
      Effect.gen(function* () {
        const memory = new Pool(2 * MiB)
        const texts = chargedTexts(yield* opening, memory)
        const keep = ([id, bytes]) =>
          Effect.isSuccess(
            texts.keep({ id, caller: "g", account: "g", owner: "g", record: "", bytes }, "x".repeat(bytes))
          )
        const sizes = Object.entries({ g1: MiB, g2: MiB, g3: 1 })
        expect(yield* Effect.forEach(sizes, keep, { concurrency: "unbounded" })).toEqual([true, true, false])
        expect(memory.total).toBe(0)
      }).pipe(Effect.scoped, Effect.runPromise)
    ))
})
