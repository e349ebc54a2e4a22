import { describe, expect, it } from "vitest"
import { clients, connectClient } from "../support/clients.ts"
import { startHttp, workbench } from "../support/process.ts"

const answers = { "elicitation/create": () => ({ action: "accept", content: { ok: true } }) }

describe.each(clients)("$name", (kind) => {
  it("lists, calls and answers 20 asks at once, though only 8 handlers may run", async () => {
    const target = kind.transport === "stdio" ? { args: [workbench] } : { root: (await startHttp()).root }
    const { client, call } = await connectClient(kind, { ...target, capabilities: { elicitation: {} }, answers })
    if (kind.sdk === 2) expect(client.getNegotiatedProtocolVersion()).toBe(kind.stateless ? "2026-07-28" : "2025-11-25")

    expect((await client.listTools()).tools.map(({ name }) => name)).toContain("echo")
    expect((await call("echo", { text: "雷N" })).content).toEqual([{ type: "text", text: "雷N" }])
    const rows = [{ id: 1, name: "a", price: 2.5, tags: [] }]
    expect((await call("summarize", { rows })).structuredContent).toEqual({ count: 1, total: 2.5 })
    await expect(call("crash")).rejects.toMatchObject({ code: -32603, message: expect.not.stringContaining("hunter2") })

    const confirmed = await Promise.all(Array.from({ length: 20 }, () => call("confirm")))
    expect(confirmed.map(({ content }) => content[0].text)).toEqual(Array(20).fill("ok=true"))
  })
})
