import * as Effect from "effect/Effect"
import { describe, expect, it } from "vitest"
import { clients, connectClient } from "../../support/clients.ts"
import { listen } from "../../support/http.ts"
import { bareOutputs, samples } from "../../support/schemas.ts"
import { tool } from "../../support/tools.ts"

/** Each client checks the list as a whole, and checks structured content against the schema that it was given. */
const connected = async (kind, items) => {
  const peer = await connectClient(kind, await listen({ items }))
  expect((await peer.client.listTools()).tools).toHaveLength(items.length)
  return peer
}

describe.each(clients.filter(({ transport }) => transport === "http"))("$name", (kind) => {
  it("takes every schema as an input and an output, and gets back what it sent", async () => {
    const sendable = samples.filter(({ name }) => name !== "Effect Redacted")
    const items = sendable.map(({ schema }, at) =>
      tool(`t${at}`, { input: schema, output: schema, handler: Effect.succeed })
    )
    const { call } = await connected(kind, items)
    for (const [at, { name, json }] of sendable.entries()) {
      await expect.soft(call(`t${at}`, { a: json }), name).resolves.toMatchObject({ structuredContent: { a: json } })
    }
  })

  it("takes outputs that are not objects", async () => {
    const items = bareOutputs.map(({ schema, value }, at) =>
      tool(`t${at}`, { output: schema, handler: () => Effect.succeed(value) })
    )
    const { call } = await connected(kind, items)
    for (const [at, { name, value }] of bareOutputs.entries()) {
      const structuredContent = kind.stateless ? value : { result: value }
      await expect.soft(call(`t${at}`), name).resolves.toMatchObject({ structuredContent })
    }
  })

  it("takes a raw schema with a boolean for a property", async () => {
    const schema = { type: "object", properties: { a: true, b: false } }
    const { call } = await connected(kind, [tool("t", { input: schema, output: schema, handler: Effect.succeed })])
    expect((await call("t", { a: 1 })).structuredContent).toEqual({ a: 1 })
  })
})
