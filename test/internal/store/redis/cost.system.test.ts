import { readFileSync } from "node:fs"
import { expect, it } from "vitest"
import { openSession, openSse, post, postStateless, readEvents, replyIn } from "../../../support/http.ts"
import { fromRoot } from "../../../support/process.ts"
import { describeRedis, healthOf, startNode, startWire, useCluster } from "../../../support/redis.ts"
import { call, cancel, eventually, notification, request } from "../../../support/wire.ts"

const capabilities = { elicitation: {} }
const yes = { action: "accept", content: { ok: true } }

/** The rows of the table in the docs, each with a way to make that request. */
const requests = {
  "Stateless call, list or read": async ({ node }) => {
    for (const message of [
      call(1, "where"),
      request(1, "tools/list"),
      request(1, "resources/read", { uri: "notes://1" })
    ]) {
      expect(await replyIn(await postStateless(node.root, message))).toHaveProperty("result")
    }
  },
  "Stateless call that asks, answered at the same node": async ({ node }) => {
    const round = async (more?) =>
      replyIn(await postStateless(node.root, call(1, "confirm", {}, more), { capabilities }))
    const { requestState } = (await round()).result
    expect((await round({ requestState, inputResponses: { confirm: yes } })).result).toHaveProperty("content")
  },
  "Stateless call of a tool with `rateLimit`": ({ node }) => postStateless(node.root, call(1, "limited")),
  "Stateless call that makes one change": ({ node }) =>
    postStateless(node.root, call(1, "touch", { uri: "notes://1" })),
  "`initialize`": ({ node }) => openSession(node.root),
  "Request in a session, answered as JSON": ({ session }) => session.ask(call(1, "where")),
  "Request in a session, with one progress event": async ({ node, session }) => {
    // A result that is ready before its progress has been stored would share that command.
    const stream = readEvents(await session.post(call(1, "hold", {}, { _meta: { progressToken: 1 } })))
    await stream.inbox.notice("notifications/progress")
    await postStateless(node.root, call(1, "release"))
    await eventually(() => stream.ended)
  },
  "Request in a session, with one ask and its answer": async ({ session }) => {
    const stream = readEvents(await session.post(call(1, "confirm")))
    await session.post({ jsonrpc: "2.0", id: (await stream.inbox.take()).id, result: yes })
    await eventually(() => stream.ended)
  },
  "Notification in a session": ({ session }) => session.post(notification("notifications/initialized")),
  "Response in a session that no ask could have caused": ({ session }) =>
    session.post({ jsonrpc: "2.0", id: 99, result: {} }),
  "Cancel in a session": ({ session }) => session.post(cancel(1)),
  "`logging/setLevel`": ({ session }) => session.ask(request(1, "logging/setLevel", { level: "info" })),
  "`resources/subscribe`": ({ session }) => session.ask(request(1, "resources/subscribe", { uri: "notes://1" })),
  "GET stream": async ({ session }) => (await session.get()).body.cancel(),
  DELETE: ({ session }) => session.end(),
  "HTTP+SSE POST, at the node with the stream": ({ local }) => local.post(call(1, "where")),
  "HTTP+SSE POST, at another node": ({ node, remote }) =>
    post(node.root + remote.endpoint.replace(/^http:\/\/[^/]+/, ""), call(1, "where")),
  "Health check": ({ node }) => healthOf(node)
}

describeRedis("The cost of a request", () => {
  const cluster = useCluster()

  it("is the number of Redis commands that the docs give", async () => {
    const wire = await startWire(cluster.redis)
    const [node, other] = await Promise.all([startNode("a", wire.url), startNode("b", wire.url)])
    const [local, remote] = [await openSse(node.root), await openSse(other.root)]
    // Commands keep their order, so the health check's comes after all that a request has left behind.
    const flush = () => Promise.all([healthOf(node), healthOf(other)])

    const measured = {}
    for (const [name, make] of Object.entries(requests)) {
      const counts = []
      // The least of a few, since a script is loaded once and a node reports its busy sessions now and then.
      for (let round = 0; round < 4; round++) {
        const session = await openSession(node.root, { capabilities })
        await flush()
        wire.commands.length = 0
        await make({ node, session, local, remote })
        await flush()
        await flush()
        counts.push(wire.commands.length - 4)
      }
      measured[name] = Math.min(...counts)
    }

    const rows = readFileSync(fromRoot("docs/redis.md"), "utf8").matchAll(/^\| (.+?) +\| +(\d+) \|/gm)
    expect(measured).toEqual(Object.fromEntries(Array.from(rows, ([, name, count]) => [name, Number(count)])))
  })
})
