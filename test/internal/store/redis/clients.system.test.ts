import { describe, expect, it } from "vitest"
import { connectClient, httpClients } from "../../../support/clients.ts"
import { postStateless } from "../../../support/http.ts"
import { describeRedis, startProxy, useCluster } from "../../../support/redis.ts"
import { call, eventually } from "../../../support/wire.ts"

const textIn = ({ content }) => content[0].text

describeRedis("The official clients, through a round-robin proxy to two nodes", () => {
  const cluster = useCluster("a", "b")
  const connect = async (kind, options = {}) =>
    connectClient(kind, { ...(await startProxy(cluster.a, cluster.b)), ...options })
  const logged = (text: string) => eventually(() => (cluster.a.stderr + cluster.b.stderr).includes(text))

  describe.each(httpClients)("$name", (kind) => {
    it("calls on both nodes, or on the one that has its HTTP+SSE stream", async () => {
      const { call } = await connect(kind)
      const nodes = new Set()
      for (let turn = 0; turn < 6; turn++) nodes.add(textIn(await call("where")))
      expect(nodes.size).toBe(kind.transport === "sse" ? 1 : 2)
    })

    it("answers asks, one at a time and many at once", async () => {
      const answers = { "elicitation/create": () => ({ action: "accept", content: { ok: true } }) }
      const { call } = await connect(kind, { capabilities: { elicitation: {} }, answers })
      // Alone, an answer always lands on the node that did not get the call.
      const results = [await call("confirm"), await call("confirm")]
      results.push(...(await Promise.all(Array.from({ length: 20 }, () => call("confirm")))))
      expect(results.map(textIn)).toEqual(Array(22).fill("ok=true"))
    })

    it("cancels a call on either node", async () => {
      const { call } = await connect(kind)
      for (const tag of [crypto.randomUUID(), crypto.randomUUID()]) {
        const controller = new AbortController()
        const outcome = call("work", { tag, ms: 600_000 }, { signal: controller.signal }).catch(() => "cancelled")
        await logged(`started ${tag}.`)
        controller.abort()
        await logged(`interrupted ${tag}.`)
        expect(await outcome).toBe("cancelled")
        if (!kind.stateless) await call("where")
      }
    })

    it("hears of changes on either node", async () => {
      const heard = []
      const notifications = {
        "notifications/tools/list_changed": () => void heard.push("tools"),
        "notifications/resources/updated": ({ uri }) => void heard.push(uri)
      }
      const { client } = await connect(kind, { notifications })
      const uri = "notes://1"
      if (kind.stateless) await client.listen({ toolsListChanged: true, resourceSubscriptions: [uri] })
      else await client.subscribeResource({ uri })

      // A client opens its GET stream in the background.
      const change = (node, name: string) =>
        postStateless(node.root, call(1, name, { uri })).then((reply) => reply.text())
      await eventually(() => change(cluster.a, "touch").then(() => heard.length > 0))
      await change(cluster.a, "grow")
      await eventually(() => heard.includes("tools"))

      for (const node of [cluster.a, cluster.b]) {
        heard.length = 0
        await change(node, "touch")
        await change(node, "grow")
        await eventually(() => heard.includes("tools"))
        expect(heard).toEqual([uri, "tools"])
      }
    })
  })
})
