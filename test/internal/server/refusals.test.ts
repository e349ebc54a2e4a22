import * as Layer from "effect/Layer"
import * as References from "effect/References"
import { expect, it } from "vitest"
import { range } from "../../support/dispatch.ts"
import { listen, postStateless } from "../../support/http.ts"
import { connect } from "../../support/memory.ts"
import { makeTools, send } from "../../support/site.ts"
import { call, eventually, request, stateless } from "../../support/wire.ts"

const { items } = makeTools()

it("warns of a result past its bound at once, and folds the rest of that second into a line", async () => {
  const peer = await connect({ items, limits: { maxOutputBytes: 100 } })
  peer.send(...range(50).map((id) => stateless(call(id, "blob", { bytes: 200 }))))
  await peer.inbox.reply(49)
  expect(peer.logs[0]).toMatch(/^Refused tools\/call blob with OutputLimit: .*maxOutputBytes/)
  const countIn = (line) => 1 + Number(/and (\d+) more like it/.exec(line)?.[1] ?? 0)
  await eventually(() => peer.logs.reduce((sum, line) => sum + countIn(line), 0) === 50)
  expect(peer.logs.length).toBeLessThan(10)
})

it("logs a client's own mistakes at Debug only, each on one line", async () => {
  const [usual, debugging] = [
    await connect({ items }),
    await connect({ items }, Layer.succeed(References.MinimumLogLevel, "Debug"))
  ]
  for (const peer of [usual, debugging]) {
    peer.send("{")
    await peer.ask(stateless(request(1, "no\nsuch")))
  }
  expect(usual.logs).toEqual([])
  expect(debugging.logs).toEqual([expect.stringContaining("ParseError"), expect.stringMatching(/^.*MethodNotFound.*$/)])
})

it("warns of a Host that is not allowed, and not of a request that is served", async () => {
  const { root, logs } = await listen({ items })
  await postStateless(root, call(1, "whoami"))
  await send(`${root}/mcp`, { headers: { host: "mcp.example.com" } })
  expect(logs).toEqual([expect.stringMatching(/mcp\.example\.com.*allowedHosts/)])
})
