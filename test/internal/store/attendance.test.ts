import * as Effect from "effect/Effect"
import * as Exit from "effect/Exit"
import * as Scope from "effect/Scope"
import { describe, expect, it } from "vitest"
import { Overloaded } from "../../../src/Errors.ts"
import { Attendance } from "../../../src/internal/store/attendance.ts"
import { Relay } from "../../../src/internal/store/relay.ts"

/** Starts an effect, and gives the way to close its scope. */
const begin = (effect) => {
  const scope = Scope.makeUnsafe()
  Effect.runSync(Scope.provide(effect, scope))
  return () => Effect.runSync(Scope.close(scope, Exit.void))
}

/** Three nodes on a bus that delivers at once. */
const makeNodes = () => {
  const receivers = new Set()
  const bus = { down: false, messages: 0 }
  const publish = (message) =>
    Effect.suspend(() => {
      if (bus.down) return Effect.fail(new Overloaded({ reason: "down" }))
      bus.messages++
      return Effect.forEach([...receivers], (receive) => receive(message), { discard: true })
    })
  const subscribe = (receive) =>
    Effect.acquireRelease(
      Effect.sync(() => receivers.add(receive)),
      () => Effect.sync(() => receivers.delete(receive))
    )
  const [a, b, c] = [1, 2, 3].map(() => {
    const relay = new Relay({ publish, subscribe })
    return Object.assign(new Attendance(relay, Effect.runSync), { deafen: begin(relay.listen) })
  })
  const tick = (times: number, ...nodes) => {
    for (let count = 0; count < times; count++) for (const node of nodes) Effect.runSync(node.tick)
  }
  return { a, b, c, bus, tick }
}

describe("The node that runs a call", () => {
  it("hears of the first follower's coming and the last one's going, on any nodes", () => {
    const { a, b, c, tick } = makeNodes()
    const heard = []
    begin(a.run("s", (attended) => heard.push(attended)))
    begin(b.follow("another", () => {}))
    expect(heard).toEqual([])
    const leaves = [b, b, c, a].map((node) => begin(node.follow("s", () => {})))
    for (const leave of leaves) {
      tick(20, a, b, c)
      expect(heard).toEqual([true])
      leave()
    }
    begin(c.follow("s", () => {}))
    expect(heard).toEqual([true, false, true])
  })

  it("gives up on a follower whose node has been silent for 8 ticks", () => {
    const { a, b, tick } = makeNodes()
    const heard = []
    begin(a.run("s", (attended) => heard.push(attended)))
    begin(b.follow("s", () => {}))
    tick(8, a)
    expect(heard).toEqual([true])
    tick(1, a)
    expect(heard).toEqual([true, false])
  })
})

describe("A follower", () => {
  it.each(["is cut off", "has let go of the call"])("learns after 8 ticks that the call's node %s", (how) => {
    const { a, b, tick } = makeNodes()
    let lost = 0
    const letGo = begin(a.run("s"))
    begin(b.follow("s", () => lost++))
    tick(20, a, b)
    if (how === "is cut off") a.deafen()
    else letGo()
    tick(6, a, b)
    expect(lost).toBe(0)
    tick(2, a, b)
    expect(lost).toBeGreaterThan(0)
  })

  it("does not count the ticks at which it could not ask", () => {
    const { b, bus, tick } = makeNodes()
    let lost = 0
    begin(b.follow("s", () => lost++))
    bus.down = true
    tick(20, b)
    expect(lost).toBe(0)
  })

  it("shares one question and one answer for each tick with all others at its node", () => {
    const { a, b, c, bus, tick } = makeNodes()
    for (const stream of "stuvw") for (const effect of [a.run(stream), b.follow(stream, () => {})]) begin(effect)
    bus.messages = 0
    tick(1, a, b, c)
    expect(bus.messages).toBe(2)
  })
})
