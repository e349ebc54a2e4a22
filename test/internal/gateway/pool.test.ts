import { afterEach, expect, test, vi } from "vitest"
import * as Auth from "../../../src/Auth.ts"
import * as Gateway from "../../../src/Gateway.ts"
import { abandonedMillis } from "../../../src/internal/gateway/pool.ts"
import { isRunning, older } from "../../support/gateway.ts"
import { listen, openSession, postStateless, replyIn } from "../../support/http.ts"
import { accept, everyAsk, valueOf } from "../../support/peer.ts"
import { holdTimers } from "../../support/timers.ts"
import { call, eventually } from "../../support/wire.ts"

afterEach(() => void vi.restoreAllMocks())

const isolated = (options = {}, more = {}) =>
  listen({ items: [Gateway.mount(older(), { isolation: "caller", ...options })], ...more })
const seen = call(1, "seen")
const pidOf = async (session) => valueOf(await session.ask(seen)).pid

test("each session has a process, up to a cap, until it ends or is abandoned", async () => {
  const { root, runtime } = await isolated({ maxProcesses: 2 })
  const [a, b, c, d] = await Promise.all([1, 2, 3, 4].map(() => openSession(root)))
  const pids = [await pidOf(a), await pidOf(b)]
  expect([pids[0] === pids[1], await pidOf(a)]).toEqual([false, pids[0]])
  expect((await c.ask(seen)).error.message).toContain("maxProcesses (2)")
  await b.end()
  pids.push(await pidOf(c))
  expect(isRunning(pids[1])).toBe(false)

  const now = performance.now.bind(performance)
  vi.spyOn(performance, "now").mockImplementation(() => now() + abandonedMillis)
  pids.push(await pidOf(d))
  expect(pids.map(isRunning)).toEqual([false, false, true, true])
  await runtime.dispose()
  expect(pids.filter(isRunning)).toEqual([])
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
  const passIdleTimeout = holdTimers(77_000)
  const ask = async (key, message) =>
    replyIn(await postStateless(root, message, { headers: { authorization: `Bearer ${key}` }, capabilities: everyAsk }))
  const held = await Promise.all(keys.map((key) => ask(key, call(1, "chat", { tag: key }))))
  passIdleTimeout()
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
  await eventually(() => (passIdleTimeout(), !pids.some(isRunning)))
})
