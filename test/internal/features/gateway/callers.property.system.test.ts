/** With any mix of callers, upstream revisions, transports and timing, nothing that one caller caused reaches another. */
import { setTimeout as sleep } from "node:timers/promises"
import * as fc from "fast-check"
import { expect, test } from "vitest"
import * as Gateway from "../../../../src/Gateway.ts"
import { httpClients } from "../../../support/clients.ts"
import { byHeader, personal, visit } from "../../../support/gateway.ts"
import { listen } from "../../../support/http.ts"
import { eventually, revisions } from "../../../support/wire.ts"

const names = ["ada", "bob", "cyd", "dee"]
const millis = fc.integer({ min: 0, max: 40 })

const step = fc.record({
  after: millis,
  action: fc.constantFrom("chat", "chat", "chat", "cancel", "keep", "look"),
  pause: millis,
  asks: fc.boolean(),
  late: millis
})
const caller = fc.record({
  kind: fc.constantFrom(...httpClients),
  isKnown: fc.constantFrom(true, true, false),
  steps: fc.array(step, { minLength: 4, maxLength: 8 })
})
const world = fc.record({
  older: fc.constantFrom(...revisions.slice(0, 4)),
  callers: fc.array(caller, { minLength: 3, maxLength: names.length })
})

const seed = Number(process.env.SEED ?? 1)
const upstreams = [["stdio"], ["stdio", "2026-07-28"], ["mcp"], ["mcp", "2026-07-28"], ["sse"]]
const settings = [undefined, "caller", "shared"].flatMap((isolation) => upstreams.map((each) => [isolation, ...each]))
const cases = fc.sample(world, { seed, numRuns: settings.length }).map(({ older, callers }, index) => {
  const [isolation, transport, revision = older] = settings[index]
  return { seed, isolation, transport, revision, callers }
})

test.each(cases)("seed $seed: isolation $isolation, upstream of $revision by $transport", async (given) => {
  const { isolation, transport, revision } = given
  const items = [Gateway.mount(await personal(transport, revision), { isolation })]
  const { root } = await listen({ items, caller: byHeader, logging: true, limits: { drainTimeout: 1 } })
  const hasState = !(transport === "mcp" && revision === "2026-07-28")

  const callers = await Promise.all(
    given.callers.map(async ({ kind, isKnown: drawn, steps }, index) => {
      const isKnown = drawn || (isolation === "caller" && kind.stateless)
      const isApart = isolation === "caller" || (isolation === undefined && isKnown)
      return { ...(await visit(kind, root, names[index], isKnown)), isApart, steps, kept: [] }
    })
  )
  // Those who share a process share its state, so only one of them changes it, and only callers apart are checked for it.
  const sharer = isolation === undefined ? callers.find(({ isApart }) => !isApart) : undefined
  const watcher = isolation === "shared" ? undefined : await visit(given.callers[0].kind, root, "eve")
  await watcher?.value("peek")
  await watcher?.watch("state://all")
  const onlooker = isolation === "shared" ? undefined : await visit(given.callers[1].kind, root, "fay")

  const act = async (peer, { after, action, pause, asks, late }, index) => {
    const tag = `${peer.name}-${action === "keep" ? "state" : "call"}-${index}`
    await sleep(after)
    if (action === "look") {
      await Promise.all([peer.lists(), peer.value("peek"), peer.client.readResource({ uri: "state://all" })])
    } else if (action === "keep") {
      if (!hasState || !(peer.isApart || peer === sharer)) return
      peer.kept.push(tag)
      await peer.value("keep", { tag })
    } else if (action === "cancel") {
      await peer.call("chat", { tag, pause: 2 * pause, asks }, { signal: AbortSignal.timeout(pause) }).catch(() => {})
    } else {
      const args = { tag, pause, asks, logsLate: late, asksLate: peer.isApart ? late : undefined }
      // A question is refused where it could be for any of several clients.
      const { tag: echoed, answer = peer.isApart && asks ? "none" : peer.name } = await peer.value("chat", args)
      expect([echoed, answer]).toEqual([tag, peer.name])
    }
  }
  await Promise.all(
    callers.map(async (peer) => {
      for (const [index, each] of peer.steps.entries()) await act(peer, each, index)
    })
  )
  await sleep(80)

  for (const { isApart, kept, value, lists } of callers.filter((peer) => peer.isApart || peer === sharer)) {
    expect(await value("peek"), `apart: ${isApart}`).toEqual(kept)
    await eventually(async () => (await lists()).every((list) => kept.every((tag) => list.includes(tag))))
  }
  for (const bystander of [watcher, onlooker].filter(Boolean)) {
    await bystander.lists()
    expect(JSON.stringify(bystander.heard)).not.toMatch(/-(call|state)-/)
    expect(bystander.notices(/list_changed|updated/)).toEqual([])
  }
  for (const { name, isApart, heard } of callers) {
    const others = names.filter((other) => other !== name).join("|")
    // A name alone would also match a random id, since "ada" and "dee" are hexadecimal.
    const foreign = new RegExp(`(${others})-${isApart || isolation === "shared" ? "(call|state)" : "call"}`, "g")
    expect(JSON.stringify(heard).match(foreign), name).toBeNull()
  }
})
