import { describe, expect, test } from "vitest"
import * as Gateway from "../../../../src/Gateway.ts"
import { connectClient, httpClients } from "../../../support/clients.ts"
import { newer, older, through } from "../../../support/gateway.ts"
import { listen } from "../../../support/http.ts"
import { accept, eras, valueOf } from "../../../support/peer.ts"
import { startHttp } from "../../../support/process.ts"
import { clock } from "../../../support/clock.ts"
import { cancel, eventually, revisions, textOf } from "../../../support/wire.ts"

const overHttp = async (path) => ({ url: `${(await startHttp(newer().args)).root}/${path}` })
const upstreams = {
  "an older server on stdio": older,
  "a newer server on stdio": newer,
  "a newer server on HTTP": () => overHttp("mcp"),
  "a server on HTTP+SSE": () => overHttp("sse")
}
const wantsAll = { progressToken: "mine", "io.modelcontextprotocol/logLevel": "info" }

describe.each(Object.keys(upstreams))("from %s", (upstream) => {
  describe.each(eras)("to a client of %s", (revision) => {
    test("questions, progress, logs and cancels are relayed", async () => {
      const peer = await through(revision, await upstreams[upstream]())
      let count = 0
      const params = { name: "chat", arguments: { tag: "hi", times: 2, pause: 20 }, _meta: wantsAll }
      const reply = await peer.converse(() => accept({ name: `n${++count}` }), "tools/call", params)
      expect(valueOf(reply)).toEqual(["n1", "n2"])
      expect(reply.asked.map((each) => each.params.message)).toEqual(["hi", "hi"])
      expect(await peer.heard("notifications/progress")).toContainEqual({
        progressToken: "mine",
        progress: 2,
        message: "hi"
      })
      expect(await peer.heard("notifications/message")).toContainEqual({ level: "warning", logger: "up", data: "hi" })
      if (!upstream.includes("newer")) expect((await peer.value("seen")).calls).toEqual(["chat", "seen"])

      const id = peer.start("tools/call", { name: "hold" })
      await eventually(async () => (await peer.value("seen")).calls.includes("hold"))
      peer.send(cancel(id))
      await eventually(async () => (await peer.value("seen")).cancelled === 1)
      await peer.holds()
    })

    test("changes to lists and resources are relayed", async () => {
      const peer = await through(revision, await upstreams[upstream]())
      const uri = "notes://one"
      if (revision === "2026-07-28") {
        peer.start("subscriptions/listen", { notifications: { toolsListChanged: true, resourceSubscriptions: [uri] } })
        await peer.inbox.notice("notifications/subscriptions/acknowledged")
      } else await peer.request("resources/subscribe", { uri })
      await eventually(async () => {
        await peer.call("notify", { method: "notifications/resources/updated", params: { uri } })
        return (await peer.heard("notifications/resources/updated")).some((params) => params.uri === uri)
      })
      const before = (await peer.heard("notifications/tools/list_changed")).length
      await peer.call("grow", { name: "late" })
      await eventually(async () => (await peer.heard("notifications/tools/list_changed")).length > before)
      expect(await peer.names()).toContain("late")
    })
  })

  test("with clients of both eras at once, nothing reaches the wrong one", async () => {
    const { root } = await listen({ logging: true, items: [Gateway.mount(await upstreams[upstream]())] })
    const talk = async (kind, index) => {
      const tag = `client ${index}`
      const heard = []
      const { call } = await connectClient(kind, {
        root,
        capabilities: { elicitation: {} },
        answers: { "elicitation/create": ({ message }) => (heard.push(message), accept({ name: tag })) },
        notifications: { "notifications/message": ({ data }) => heard.push(data) }
      })
      // The client reports its own rounds as progress too.
      const onprogress = ({ message }) => message.startsWith("Fulfilling") || heard.push(message)
      return async () => {
        const results = await Promise.all(
          [0, 7, 15].map((pause) => call("chat", { tag, times: 3, pause }, { onprogress }))
        )
        return {
          tag,
          heard,
          answers: results.flatMap((result) => (result.isError ? [] : JSON.parse(textOf({ result }))))
        }
      }
    }
    const kinds = [httpClients[0], httpClients[2], httpClients[2], httpClients[4]]
    const talkers = await Promise.all(kinds.map(talk))
    for (const { tag, heard, answers } of await Promise.all(talkers.map((each) => each()))) {
      expect([...new Set(heard)]).toEqual([tag])
      const refused = upstream.includes("newer")
        ? []
        : ["The gateway cannot tell which of its clients this request is for"]
      for (const answer of answers) expect([tag, ...refused]).toContain(answer)
    }
  })
})

test("a list is up to date as soon as the call that changed it has been answered", async () => {
  const peer = await through("2025-11-25", older())
  await peer.names()
  // A call waits only a second for a list that is being fetched, and fetches are a tenth of a second apart.
  clock.stop()
  await clock.advance(100)
  await peer.call("grow", { name: "late" })
  expect((await peer.value("late")).name).toBe("late")
})

test("a newer upstream is told all that the client has declared, but for tasks", async () => {
  const extensions = { "io.modelcontextprotocol/ui": { mimeTypes: ["a"] }, "io.modelcontextprotocol/tasks": {} }
  const peer = await through("2026-07-28", newer(), {}, {}, { capabilities: { sampling: {}, extensions } })
  expect((await peer.value("params"))._meta["io.modelcontextprotocol/clientCapabilities"]).toEqual({
    sampling: {},
    extensions: { "io.modelcontextprotocol/ui": { mimeTypes: ["a"] } }
  })
})

test("arguments are mirrored in headers on a caller's own connection too", async () => {
  const peer = await through("2025-11-25", await overHttp("mcp"), { isolation: "caller" })
  expect(await peer.value("mirrored", { region: "north" })).toEqual({ region: "north" })
})

test.each(revisions)(
  "a question is refused if a client of %s cannot answer it, and worded for it if it can",
  async (revision) => {
    const ask = (peer, method, params, answer) =>
      peer.converse(() => answer, "tools/call", { name: "request", arguments: { method, params } })
    const sampling = { messages: [{ role: "user", content: { type: "text", text: "t" } }], maxTokens: 1, future: 1 }
    const bare = await through(revision, older(), {}, {}, { capabilities: {} })
    expect(valueOf(await ask(bare, "sampling/createMessage", sampling)).error.message).toContain("capability sampling")

    const peer = await through(revision, older())
    const answer = { role: "assistant", content: { type: "text", text: "a" }, model: "m", _meta: { a: 1 } }
    const sampled = await ask(peer, "sampling/createMessage", sampling, answer)
    expect([sampled.asked[0].params, valueOf(sampled).result]).toEqual([sampling, answer])
    expect(valueOf(await ask(peer, "other/method", {})).error.code).toBe(-32601)
    if (revision !== "2025-06-18") return
    const requestedSchema = {
      type: "object",
      properties: { c: { type: "array", items: { type: "string", enum: ["x"] } } }
    }
    const filled = await ask(peer, "elicitation/create", { message: "m", requestedSchema }, accept({ c: '["x"]' }))
    expect([filled.asked[0].params.requestedSchema.properties.c.type, valueOf(filled).result]).toEqual([
      "string",
      accept({ c: ["x"] })
    ])
  }
)
