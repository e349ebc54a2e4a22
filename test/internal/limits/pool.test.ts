/** The pool against a model, which is a plain list of the leases that should exist. */
import * as fc from "fast-check"
import { expect, it } from "vitest"
import { pipelined, Pool, reserving, unidentified } from "../../../src/internal/limits/pool.ts"
import { range } from "../../support/dispatch.ts"
import { seeded } from "../../support/stages.ts"

const holders = ["ada", "bob", "cy", undefined, unidentified, pipelined]
const worths = ["stalled", "idle", "waiting"]
const sum = (entries) => entries.reduce((total, { amount }) => total + amount, 0)

const anyMoves = (marks) =>
  fc.array(
    fc.record({
      act: fc.constantFrom("take", "take", "take", "resize", "mark", "release"),
      holder: fc.constantFrom(...holders),
      amount: fc.oneof(fc.integer({ min: 1, max: 4 }), fc.integer({ min: 1, max: 80 })),
      worth: fc.constantFrom(...marks),
      isInner: fc.boolean(),
      pick: fc.nat()
    }),
    { maxLength: 120, size: "max" }
  )

/** A pool of 256 with a reserve, and one of 100 that lies within it. */
const makeWorld = () => {
  const outer = new Pool(256, { reserve: 32, little: 4 })
  const inner = new Pool(100, { within: [outer, 1] })
  let model = []
  let cuts = []
  const heldBy = (holder) => sum(model.filter((entry) => entry.holder === holder))
  const drop = (entry) => (model = model.filter((other) => other !== entry))

  const resize = (entry, amount) => {
    const [before, own] = [[...model], heldBy(entry.holder)]
    cuts = []
    const isGranted = entry.lease.resize(amount)
    if (isGranted) entry.amount = amount
    if (amount <= (before.includes(entry) ? entry.before : 0)) expect([isGranted, cuts]).toEqual([true, []])
    for (const cut of cuts) {
      expect(cut.worth).toBeDefined()
      expect(cut).not.toBe(entry)
    }
    if (!entry.isInner) {
      if (!isGranted) expect(cuts).toEqual([])
      const isNewcomer = entry.holder === unidentified && own + amount - entry.before <= outer.capacity / 32
      const others = isNewcomer
        ? []
        : cuts.filter((cut) => cut.holder !== entry.holder && typeof cut.holder !== "symbol")
      for (const { holder } of others)
        expect(sum(before.filter((other) => other.holder === holder))).toBeGreaterThan(own)
    }
    entry.before = entry.amount
    return isGranted
  }
  const mark = (entry, worth) => entry.lease.mark((entry.worth = worth))
  const take = ({ holder, amount, worth, isInner }) => {
    const entry = { holder, amount: 0, isInner, lease: undefined }
    entry.lease = (isInner ? inner : outer).lease(holder, { cut: () => cuts.push(entry) && drop(entry) })
    if (!resize(entry, amount)) return false
    model.push(entry)
    mark(entry, worth)
    return true
  }
  const release = (entry) => drop(entry) && entry.lease.release()

  const play = (move) => {
    const entry = model[move.pick % model.length]
    if (move.act === "take" || entry === undefined) take(move)
    else if (move.act === "resize") resize(entry, move.amount)
    else if (move.act === "mark") mark(entry, move.worth)
    else release(entry)
    expect([outer.total, inner.total]).toEqual([sum(model), sum(model.filter(({ isInner }) => isInner))])
    expect(holders.map((holder) => outer.heldBy(holder))).toEqual(holders.map(heldBy))
    expect(outer.total <= outer.capacity && inner.total <= inner.capacity).toBe(true)
  }
  return { outer, inner, play, take, releaseAll: () => model.forEach(release) }
}

it("never passes its capacity, cuts only what may be cut of those who hold more, and is empty at rest", () => {
  const property = fc.property(anyMoves([...worths, undefined]), (moves) => {
    const { outer, inner, play, releaseAll } = makeWorld()
    moves.forEach(play)
    releaseAll()
    expect([outer.total, inner.total, ...holders.map((holder) => outer.heldBy(holder))]).toEqual(Array(8).fill(0))
  })
  fc.assert(property, seeded(300))
})

it("lets in a caller who holds nothing beside any number of greedy ones, if their leases can be cut", () => {
  const anyClaim = fc.record({ amount: fc.integer({ min: 1, max: 4 }), greedy: fc.integer({ min: 1, max: 300 }) })
  const property = fc.property(anyMoves(worths), anyClaim, (moves, { amount, greedy }) => {
    const { outer, play, take } = makeWorld()
    moves.forEach(play)
    for (const at of range(600)) take({ holder: `greedy ${at % greedy}`, amount: 1, worth: worths[at % 3] })
    expect(outer.total).toBeGreaterThanOrEqual(224)
    expect(take({ holder: "quiet", amount })).toBe(true)
  })
  fc.assert(property, seeded(60))
})

it("keeps room for newcomers after 12 greedy callers, whose leases cannot be cut", () => {
  const pool = reserving(256)
  for (const caller of range(12)) while (pool.take(`greedy ${caller}`, 1));
  expect([pool.heldBy("greedy 0"), pool.heldBy("greedy 11")]).toEqual([256, 1])
  expect(pool.take("quiet", 1)).toBeDefined()
})

it("cuts what is stalled, then what is idle longest, and then what has waited least", () => {
  const [pool, cuts] = [new Pool(10), []]
  for (const name of ["waiting 1", "idle 1", "waiting 2", "idle 2", "stalled 1"])
    pool.take("greedy", 2, { cut: () => cuts.push(name) }).mark(name.split(" ")[0])
  for (const caller of range(10)) pool.take(`${caller}`, 1)
  expect(cuts).toEqual(["stalled 1", "idle 1", "idle 2", "waiting 2", "waiting 1"])
})

it("lets a newcomer in beside others, when many callers hold one idle lease each", () => {
  const pool = new Pool(320)
  const cuts = []
  pool.take(unidentified, 5)
  for (const caller of range(315)) pool.take(`${caller}`, 1, { cut: () => cuts.push(caller) }).mark("stalled")
  expect(range(6).map(() => pool.take(unidentified, 1) !== undefined)).toEqual([...Array(5).fill(true), false])
  expect(cuts).toHaveLength(5)
})
