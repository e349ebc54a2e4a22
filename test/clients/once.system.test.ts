/** With the official clients, a handler that asks twice runs once, however it is reached. */
import { describe, expect, test } from "vitest"
import { clients, connectClient, httpClients } from "../support/clients.ts"
import { older } from "../support/gateway.ts"
import { accept } from "../support/peer.ts"
import { startHttp } from "../support/process.ts"
import { fixture } from "../support/programs.ts"
import { describeRedis, ownRedis, startProxy, untilHealthy } from "../support/redis.ts"

const args = [fixture("paying")]
const stateless = clients.filter((kind) => kind.stateless)

const connect = async (kind, env = {}, root?) => {
  const asked = []
  const { call } = await connectClient(kind, {
    args,
    env,
    root: root ?? (kind.transport === "stdio" ? undefined : (await startHttp(args, { env })).root),
    capabilities: { elicitation: { form: {} } },
    answers: { "elicitation/create": ({ message }) => accept({ name: `${message}${asked.push(message)}` }) }
  })
  const text = async (...given) => (await call(...given)).content[0].text
  return { asked, text, value: async (...given) => JSON.parse(await text(...given)) }
}

test.each(clients)("$name", async (kind) => {
  const { text, value } = await connect(kind)
  expect(await text("pay")).toBe("First?1 Last?2")
  expect(await value("counts")).toMatchObject({ charges: 1, released: 1 })
})

describe.each([clients[3], ...stateless])("through a gateway whose middleware asks, with $name", (kind) => {
  test("an upstream of 2026-07-28", async () => {
    const { text, value, asked } = await connect(kind, { TARGET: JSON.stringify({ command: process.execPath, args }) })
    expect(await text("pay")).toBe("First?2 Last?3")
    expect(asked).toEqual(["Approve?", "First?", "Last?"])
    expect([(await value("counts")).charges, (await value("gateway_counts")).approvals]).toEqual([1, 1])
  })

  test("an older upstream", async () => {
    const { value, asked } = await connect(kind, { TARGET: JSON.stringify(older()) })
    expect(await value("chat", { tag: "Name?" })).toEqual(["Name?2"])
    expect(asked).toEqual(["Approve?", "Name?"])
    expect([(await value("seen")).calls, (await value("gateway_counts")).approvals]).toEqual([["chat", "seen"], 1])
  })
})

describe("through a gateway with replay, whose middleware runs again but is answered once,", () => {
  test("an upstream of 2026-07-28", async () => {
    const TARGET = JSON.stringify({ command: process.execPath, args })
    const { text, value, asked } = await connect(stateless[0], { TARGET, REPLAY: "1" })
    expect([await text("pay"), asked]).toEqual(["First?2 Last?3", ["Approve?", "First?", "Last?"]])
    expect((await value("counts")).charges).toBe(1)
  })

  test("an older upstream", async () => {
    const { value, asked } = await connect(stateless[0], { TARGET: JSON.stringify(older()), REPLAY: "1" })
    expect(await value("chat", { tag: "Name?", times: 2 })).toEqual(["Name?2", "Name?3"])
    expect([asked.length, (await value("seen")).calls]).toEqual([3, ["chat", "seen"]])
  })
})

describeRedis("across two nodes that take requests in turn", () => {
  test.each(httpClients.filter(({ transport }) => transport === "http"))("$name", async (kind) => {
    const env = { REDIS_URL: (await ownRedis()).url }
    const nodes = await Promise.all([1, 2].map(() => startHttp(args, { env })))
    await untilHealthy(...nodes)
    const { root } = await startProxy(...nodes)
    const payers = await Promise.all([1, 2].map(() => connect(kind, {}, root)))
    expect(await Promise.all(payers.map(({ text }) => text("pay")))).toEqual(Array(2).fill("First?1 Last?2"))
    expect(await payers[0].text("pay")).toBe("First?3 Last?4")
    const counts = await Promise.all(nodes.map(async (node) => (await connect(kind, {}, node.root)).value("counts")))
    expect(counts[0].charges + counts[1].charges).toBe(3)
  })
})
