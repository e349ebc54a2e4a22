import * as Effect from "effect/Effect"
import { expect, test } from "vitest"
import * as Gateway from "../../../../src/Gateway.ts"
import * as Resource from "../../../../src/Resource.ts"
import { clients } from "../../../support/clients.ts"
import { byHeader, visit } from "../../../support/gateway.ts"
import { listen } from "../../../support/http.ts"
import { eventually } from "../../../support/wire.ts"

test.each(["before", "after"])(
  "a caller hears its updates %s another has filled the upstream's listens",
  async (when) => {
    const upstream = await listen({
      items: [Resource.template("notes://{id}", { name: "note", execute: () => "" })],
      listChanged: true,
      caller: Effect.succeed("gateway")
    })
    const { root } = await listen({
      items: [Gateway.mount({ url: `${upstream.root}/mcp` }, { isolation: "shared" })],
      caller: byHeader
    })
    const [greedy, modest] = [await visit(clients[5], root, "greedy"), await visit(clients[5], root, "modest")]
    const longUri = (group, at) => `notes://${group}-${at}-`.padEnd(8000, "x")
    const fill = async () => {
      for (let group = 0; group < 16; group++)
        await greedy.client.listen({ resourceSubscriptions: Array.from({ length: 8 }, (_, at) => longUri(group, at)) })
    }
    const watch = () => modest.watch(`notes://${"mine".repeat(1000)}`)
    for (const step of when === "before" ? [watch, fill] : [fill, watch]) await step()
    await eventually(() => Effect.runSync(upstream.server.stats).listening === 16)

    for (const [visitor, uri] of [
      [modest, `notes://${"mine".repeat(1000)}`],
      [greedy, longUri(0, 0)]
    ]) {
      // Each notice that a change of listens causes comes once, and these come again and again.
      const heard = () => visitor.notices(/updated/).filter(({ params }) => params.uri === uri).length
      const before = heard()
      await eventually(
        async () => (await Effect.runPromise(upstream.server.registry.updated(uri)), heard() > before + 20)
      )
    }
    expect(modest.notices(/updated/).every(({ params }) => params.uri.includes("mine"))).toBe(true)
  }
)
