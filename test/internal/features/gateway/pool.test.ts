import { expect, test } from "vitest"
import * as Auth from "../../../../src/Auth.ts"
import * as Gateway from "../../../../src/Gateway.ts"
import { startWaitMillis } from "../../../../src/internal/features/gateway/link.ts"
import { abandonedMillis } from "../../../../src/internal/features/gateway/pool.ts"
import { makeFolder } from "../../../support/folder.ts"
import { byHeader, isRunning, older } from "../../../support/gateway.ts"
import { listen, openSession, postStateless, replyIn } from "../../../support/http.ts"
import { accept, everyAsk, valueOf } from "../../../support/peer.ts"
import { clock } from "../../../support/clock.ts"
import { call, eventually, request } from "../../../support/wire.ts"

const isolated = (options = {}, more = {}) =>
  listen({ items: [Gateway.mount(older(), { isolation: "caller", ...options })], ...more })
const seen = call(1, "seen")
const pidOf = async (session) => valueOf(await session.ask(seen)).pid

test("each session has a process, up to a cap, until it ends or is abandoned", async () => {
  const { root, runtime, logs } = await isolated({ maxProcesses: 2 })
  const [a, b, c, d] = await Promise.all([1, 2, 3, 4].map(() => openSession(root)))
  const pids = [await pidOf(a), await pidOf(b)]
  expect([pids[0] === pids[1], await pidOf(a)]).toEqual([false, pids[0]])
  expect((await c.ask(seen)).error.message).toContain("maxProcesses (2)")
  await b.end()
  pids.push(await pidOf(c))
  expect(isRunning(pids[1])).toBe(false)

  await clock.advance(abandonedMillis)
  pids.push(await pidOf(d))
  expect(pids.map(isRunning)).toEqual([false, false, true, true])
  expect(logs.filter((line) => line.includes("loses its state"))).toHaveLength(1)
  await runtime.dispose()
  expect(pids.filter(isRunning)).toEqual([])
})

test.each([
  [undefined, true],
  ["caller", false]
])("with isolation %s, a known caller's process outlasts ten idle minutes: %s", async (isolation, stays) => {
  const { root } = await isolated({ isolation }, { caller: byHeader })
  const session = await openSession(root, { headers: { "x-caller": "ada" } })
  const pid = await pidOf(session)
  await clock.advance(600_000)
  expect((await pidOf(session)) === pid).toBe(stays)
})

test("a caller's first call waits for its process, however slowly that starts", async () => {
  const { root } = await listen({ items: [Gateway.mount(older({}, { START_MS: "500" }))], caller: byHeader })
  const session = await openSession(root, { headers: { "x-caller": "ada" } })
  await session.ask(request(1, "tools/list"))
  const pid = pidOf(session)
  await eventually(() => clock.timers().includes(120_000))
  await clock.advance(startWaitMillis)
  expect(await pid).toBeGreaterThan(0)
})

test("the log says what to set for an upstream that can run only once", async () => {
  const lock = JSON.stringify(makeFolder().save("lock", "") + ".held")
  const script = `require("node:fs").mkdirSync(${lock}); import(${JSON.stringify(older().args[0])})`
  const { root, logs } = await listen({
    items: [Gateway.mount({ ...older(), args: ["-e", script] })],
    caller: byHeader
  })
  const session = await openSession(root, { headers: { "x-caller": "ada" } })
  expect((await session.ask(seen)).error.message).toContain("not available")
  await eventually(() =>
    logs.some((line) => line.includes('only once, as when it holds a port or a lock, set isolation: "shared"'))
  )
})

test("a request with no session and no caller is refused", async () => {
  const { root } = await isolated()
  expect((await replyIn(await postStateless(root, seen))).error.message).toContain(
    "needs a session or an authenticated caller"
  )
})

test("callers are asked at the same time, and a process stops when it is idle, but not during a hold", async () => {
  const keys = ["a", "b"].map((letter) => letter.repeat(32))
  const auth = Auth.apiKeys({ keys: Object.fromEntries(keys.map((key) => [key, { caller: key[0] }])) })
  const { root } = await isolated({ idleTimeout: 77_000 }, { auth })
  const ask = async (key, message) =>
    replyIn(await postStateless(root, message, { headers: { authorization: `Bearer ${key}` }, capabilities: everyAsk }))
  const held = await Promise.all(keys.map((key) => ask(key, call(1, "chat", { tag: key }))))
  await clock.advance(77_000)
  const finish = async (key, index) => {
    const { inputRequests, requestState } = held[index].result
    const [[name, { params }]] = Object.entries(inputRequests)
    const inputResponses = { [name]: accept({ name: params.message }) }
    expect(valueOf(await ask(key, call(1, "chat", { tag: key }, { requestState, inputResponses })))).toEqual([key])
    const { pid, calls } = valueOf(await ask(key, seen))
    expect(calls).toEqual(["chat", "seen"])
    return pid
  }
  const pids = await Promise.all(keys.map(finish))
  await eventually(async () => (await clock.advance(77_000), !pids.some(isRunning)))
})
