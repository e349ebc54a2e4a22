/** The limits and errors that must be the same whichever way a message arrives. */
import * as Effect from "effect/Effect"
import { describe, expect, it } from "vitest"
import { InvalidArgument, ToolError } from "../../src/Errors.ts"
import * as Tool from "../../src/Tool.ts"
import { listen, mirrorsOf, openSession, openSse, post, replyIn } from "../support/http.ts"
import { connect } from "../support/memory.ts"
import { makeTools } from "../support/site.ts"
import { call, cancel, eventually, Inbox, initialize, request, stateless, textOf, toText } from "../support/wire.ts"

/** Puts the reply that a POST gets, if it gets one, where stdio would have written it. */
const into = (inbox: Inbox, response: Promise<Response>) =>
  void response
    .then(async (got) => {
      if (got.status === 202) return
      inbox.add(got.headers.get("content-type") === "text/event-stream" ? toText(await replyIn(got)) : await got.text())
    })
    .catch(() => {})

/** Each gives `send(text, message)`, where `message` is what the text was made from, and `cancel(id)`. */
const transports = {
  stdio: async (options) => {
    const peer = await connect(options)
    await peer.ask(initialize())
    return { ...peer, send: (text) => peer.send(text), cancel: (id) => peer.send(cancel(id)) }
  },
  "stateless Streamable HTTP": async (options) => {
    // A peer's limits bind a stateless call only when its caller is known.
    const site = await listen({ ...options, caller: Effect.succeed("one") })
    const inbox = new Inbox()
    const posts = new Map()
    const send = (text, message) => {
      const { signal } = posts.set(message.id, new AbortController()).get(message.id)
      into(inbox, post(`${site.root}/mcp`, text, mirrorsOf(message), { signal }))
    }
    return { ...site, inbox, send, dress: stateless, cancel: (id) => posts.get(id).abort() }
  },
  "a session of Streamable HTTP": async (options) => {
    const site = await listen(options)
    const session = await openSession(site.root)
    const inbox = new Inbox()
    const send = (text) => into(inbox, session.post(text))
    return { ...site, inbox, send, cancel: (id) => send(cancel(id)) }
  },
  "HTTP+SSE": async (options) => {
    const site = await listen(options)
    const { inbox, post: postMessage } = await openSse(site.root)
    const send = (text) => into(inbox, postMessage(text))
    send(initialize())
    await inbox.reply("init")
    return { ...site, inbox, send, cancel: (id) => send(cancel(id)) }
  }
}

const secret = "password=hunter2"
const failing = [
  Tool.make("crash", { handler: () => Effect.die(new Error(secret)) }),
  Tool.make("reject", { handler: () => Effect.fail(new InvalidArgument({ message: secret })) }),
  Tool.make("explain", { handler: () => Effect.fail(new ToolError({ message: "No such city" })) }),
  Tool.make("rare", { rateLimit: { limit: 1, window: "1 hour" }, handler: () => Effect.succeed("once") })
]
const refusal = (code: number, words = "") => ({ error: { code, message: expect.stringContaining(words) } })

describe.each(Object.keys(transports))("over %s", (name) => {
  const open = async (limits = {}) => {
    const tools = makeTools()
    const peer = await transports[name]({ items: [...tools.items, ...failing], limits })
    const send = (message, edit = (text) => text) => peer.send(edit(toText(peer.dress?.(message) ?? message)), message)
    const ask = (message, edit?) => {
      send(message, edit)
      return peer.inbox.take((reply) => reply.method === undefined)
    }
    const waiting = (count) => eventually(() => Effect.runSync(peer.server.stats).waiting === count)
    const stillServes = async () => expect(textOf(await ask(call("next", "echo", { text: "on" })))).toBe("on")
    return { ...peer, ...tools, send, ask, waiting, stillServes }
  }

  it("takes arguments at maxInputBytes, and runs no handler for one byte more", async () => {
    const { ask, seen, release } = await open()
    release()
    const args = (bytes) => ({ pad: `雷${"x".repeat(bytes - '{"pad":"123"}'.length)}` })
    expect(textOf(await ask(call(1, "hold", args(262_144))))).toBe("released")
    expect(await ask(call(2, "hold", args(262_145)))).toMatchObject({ id: 2, ...refusal(-32602, "maxInputBytes") })
    expect(seen.finished).toBe(1)
  })

  it("sends a result at maxOutputBytes, and no part of a longer one", async () => {
    const { ask, inbox } = await open()
    const bytes = 262_144 - '{"content":[{"type":"text","text":""}]}'.length
    expect(textOf(await ask(call(1, "blob", { bytes })))).toHaveLength(bytes)
    expect(await ask(call(2, "blob", { bytes: bytes + 1 }))).toMatchObject(refusal(-32603, "maxOutputBytes"))
    expect(inbox.lines.at(-1)).not.toContain("xxx")
  })

  it("takes a message at maxMessageBytes, and refuses a longer one under the id at its end", async () => {
    const { ask, stillServes } = await open()
    const { id: _, ...rest } = call(0, "echo", { text: "a" })
    const padded = (bytes) => (text) => text.replace("{", "{".padEnd(bytes - text.length + 1))
    expect(textOf(await ask({ ...rest, id: 1 }, padded(266_240)))).toBe("a")
    for (const bytes of [266_241, 3_000_000]) {
      const reply = await ask({ ...rest, id: bytes }, padded(bytes))
      expect(reply).toMatchObject({ id: bytes, ...refusal(-32600, "maxMessageBytes (266240)") })
    }
    await stillServes()
  })

  it("takes nesting at maxDepth, and refuses one level more", async () => {
    const { ask } = await open()
    const nested = (depth) => ({ text: "a", deep: JSON.parse("[".repeat(depth - 3) + "]".repeat(depth - 3)) })
    expect(textOf(await ask(call(1, "echo", nested(128))))).toBe("a")
    expect(await ask(call(2, "echo", nested(129)))).toMatchObject({ id: 2, ...refusal(-32600, "maxDepth") })
  })

  it("echoes an id exactly up to its bound, and not at all past it", async () => {
    const { ask, inbox } = await open()
    const echo = (id) => ask(call("ID", "echo", { text: "a" }), (text) => text.replace('"ID"', id))
    for (const id of ["0", '"7"', "1790000000000000123", `"${"i".repeat(3582)}"`]) {
      expect(textOf(await echo(id))).toBe("a")
      expect(inbox.lines.at(-1)).toContain(`"id":${id},`)
    }
    const refused = await echo(`"${"i".repeat(3583)}"`)
    expect(refused).toMatchObject(refusal(-32600, "request id"))
    expect(refused).not.toHaveProperty("id")
  })

  it.each([
    ["broken JSON", (text) => text.slice(0, -1), refusal(-32700)],
    ["a value that is no object", () => "7", refusal(-32600)],
    ["another JSON-RPC version", (text) => text.replace("2.0", "1.0"), { id: 1, ...refusal(-32600, "jsonrpc") }],
    ["a batch", (text) => `[${text}]`, refusal(-32600, "maxBatchSize")]
  ])("refuses %s, runs nothing and goes on", async (_, edit, expected) => {
    const { ask, seen, stillServes } = await open()
    expect(await ask(call(1, "hold"), edit)).toMatchObject(expected)
    await stillServes()
    expect(seen.peak).toBe(0)
  })

  it("gives each failure its code, and keeps a handler's text private unless it is a ToolError", async () => {
    const { ask, inbox, logs } = await open()
    expect(await ask(request(1, "no/such"))).toMatchObject(refusal(-32601))
    expect(await ask(call(2, "missing"))).toMatchObject(refusal(-32602, "missing"))
    expect(await ask(call(3, "reject"))).toMatchObject(refusal(-32602))
    expect((await ask(call(4, "echo", { text: [secret] }))).result.isError).toBe(true)
    expect((await ask(call(5, "explain"))).result).toMatchObject({ isError: true, content: [{ text: "No such city" }] })
    expect(await ask(call(6, "confirm"))).toMatchObject(refusal(-32021))
    expect(textOf(await ask(call(7, "rare")))).toBe("once")
    expect(await ask(call(8, "rare"))).toMatchObject(refusal(-31001))

    const { error } = await ask(call(9, "crash"))
    expect(error.code).toBe(-32603)
    expect(logs.find((line) => line.includes(error.message))).toContain(secret)
    expect(inbox.lines.join()).not.toContain("hunter2")
  })

  it("runs 8 handlers at once, lists tools meanwhile, and answers all that waited", async () => {
    const { send, ask, inbox, seen, release, waiting } = await open()
    const ids = Array.from({ length: 20 }, (_, id) => id)
    for (const id of ids) send(call(id, "hold", { text: `${id}` }))
    await waiting(12)
    await eventually(() => seen.running === 8)
    expect((await ask(request("list", "tools/list"))).id).toBe("list")
    release()
    for (const id of ids) expect(textOf(await inbox.reply(id))).toBe(`${id}`)
    expect(seen.peak).toBe(8)
  })

  it("cancels a waiting and a running request, and answers neither", async () => {
    const peer = await open({ maxConcurrentRequests: 1 })
    peer.send(call(0, "hold"))
    await peer.running(1)
    peer.send(call(1, "hold"))
    await peer.waiting(1)
    peer.cancel(1)
    await peer.waiting(0)
    peer.cancel(0)
    await peer.running(0)
    await peer.stillServes()
    expect(peer.seen).toMatchObject({ interrupted: 1, finished: 0 })
    expect(peer.inbox.messages.filter(({ id }) => typeof id === "number")).toEqual([])
  })

  it("interrupts a handler at requestTimeout", async () => {
    const { ask, seen } = await open({ requestTimeout: 20 })
    expect(await ask(call(1, "hold"))).toMatchObject(refusal(-31002, "requestTimeout"))
    expect(seen.interrupted).toBe(1)
  })
})
