/** A request is sent again only if it is known not to have run, and lists follow an upstream that is redeployed. */
import { once } from "node:events"
import { createServer } from "node:http"
import { json } from "node:stream/consumers"
import { describe, expect, it, onTestFinished } from "vitest"
import { finishingBytes } from "../../../../src/internal/features/gateway/link.ts"
import { clock } from "../../../support/clock.ts"
import { through } from "../../../support/gateway.ts"
import { accept, eras } from "../../../support/peer.ts"
import { eventually, textOf } from "../../../support/wire.ts"

const text = (value) => ({ content: [{ type: "text", text: value }] })
const refusal = (status, code, message = "No", data?) => ({ status, error: { code, message, data } })

/**
 * A server whose behaviour a test changes through the object that it gets. `refuses` may give a status for any request, and
 * `ran` has the name of each call that ran.
 */
const deploy = async (settings = {}) => {
  const site = {
    isStateless: false,
    hasSessions: true,
    sessions: new Set(),
    unknownSession: { status: 404 },
    capabilities: { tools: { listChanged: true } },
    tools: ["a", "hold"].map((name) => ({ name })),
    ttlMs: undefined,
    refuses: () => undefined,
    ran: [],
    held: [],
    handshakes: 0,
    ...settings
  }
  const answer = async ({ method, params }, headers, response) => {
    const { capabilities, isStateless, hasSessions } = site
    const early = site.refusesFirst?.({ method, params })
    if (early !== undefined) return early
    if (method === "server/discover" && isStateless)
      return { result: { supportedVersions: ["2026-07-28"], capabilities } }
    if (method === "initialize" && !isStateless) {
      if (hasSessions) response.setHeader("mcp-session-id", [...site.sessions.add(`s${++site.handshakes}`)].at(-1))
      return { result: { protocolVersion: "2025-11-25", capabilities } }
    }
    if (isStateless !== (headers["mcp-protocol-version"] === "2026-07-28")) return refusal(400, -32000, "Bad Request")
    if (!isStateless && hasSessions && !site.sessions.has(headers["mcp-session-id"])) return site.unknownSession
    const refused = site.refuses({ method, ...params }, headers)
    if (refused !== undefined) return refused
    if (method === "tools/list") return { result: { tools: site.tools, ttlMs: site.ttlMs } }
    if (method === "ping" || method === "notifications/initialized") return { result: {} }
    if (method !== "tools/call") return refusal(200, -32601)
    site.ran.push(params.name)
    if (params.name === "hold") await new Promise((resolve) => site.held.push(resolve))
    return params.arguments?.ending ?? { result: text(params.name) }
  }
  const server = createServer(async (request, response) => {
    if (request.method !== "POST") return response.writeHead(405).end()
    const message = await json(request)
    if (message.method === "subscriptions/listen") {
      const params = { notifications: {}, _meta: { "io.modelcontextprotocol/subscriptionId": message.id } }
      const acknowledgement = { jsonrpc: "2.0", method: "notifications/subscriptions/acknowledged", params }
      return response
        .writeHead(200, { "content-type": "text/event-stream" })
        .write(`data: ${JSON.stringify(acknowledgement)}\n\n`)
    }
    const { status = 200, ...body } = await answer(message, request.headers, response)
    // Otherwise a request could meet a connection that the end of the server has just closed.
    response.writeHead(status, { connection: "close" })
    response.end((body.result ?? body.error) && JSON.stringify({ jsonrpc: "2.0", id: message.id, ...body }))
  })
  await once(server.listen(0, "127.0.0.1"), "listening")
  const close = () => server.close().closeAllConnections()
  onTestFinished(close)
  const peerFor = async (revision = "2025-11-25", client = {}) => {
    const peer = await through(revision, { url: `http://127.0.0.1:${server.address().port}/mcp` }, {}, {}, client)
    await peer.names()
    return peer
  }
  return Object.assign(site, { close, peerFor, host: `127.0.0.1:${server.address().port}` })
}

const holding = async (site, peer) => {
  const reply = peer.call("hold")
  await eventually(() => site.held.length > 0)
  return async () => (site.held.pop()(), textOf(await reply))
}

describe("a request that did not run", () => {
  it.each([{ status: 404 }, refusal(404, -32001, "Session not found"), refusal(400, -32000, "Bad Request")])(
    "is sent again in a new session after %j, while a running call finishes in the old one",
    async (unknownSession) => {
      const site = await deploy({ unknownSession })
      const peer = await site.peerFor()
      const finish = await holding(site, peer)
      for (const round of [1, 2]) {
        site.sessions.clear()
        expect((await Promise.all([peer.call("a"), peer.call("a"), peer.call("a")])).map(textOf)).toEqual([
          "a",
          "a",
          "a"
        ])
        expect([site.ran.length, site.handshakes]).toEqual([1 + 3 * round, 1 + round])
      }
      expect(await finish()).toBe("hold")
    }
  )

  it.each([
    [true, true],
    [true, false],
    [false, true],
    [false, false]
  ])("is sent again when the era changes (stateless at first: %s, sessions: %s)", async (isStateless, hasSessions) => {
    const site = await deploy({ isStateless, hasSessions })
    const peer = await site.peerFor()
    site.isStateless = !isStateless
    expect(textOf(await peer.call("a"))).toBe("a")
    expect(site.ran).toEqual(["a"])
  })

  it.each([true, false])(
    "is reported as not sent if the connection is refused (stateless: %s)",
    async (isStateless) => {
      const site = await deploy({ isStateless })
      const peer = await site.peerFor()
      site.close()
      expect((await peer.call("a")).error.message).toBe(
        "The upstream server is not available; the request was not sent"
      )
    }
  )

  it("leaves the old connection charged to the memory budget until its calls have finished", async () => {
    const site = await deploy()
    const peer = await site.peerFor()
    const finish = await holding(site, peer)
    const held = () => peer.server.core.memory.heldBy(`the upstream ${site.host}`)
    const before = held()
    site.sessions.clear()
    await peer.call("a")
    expect(held()).toBeGreaterThanOrEqual(before + finishingBytes)
    await finish()
    await eventually(() => held() <= before)
  })

  it("is sent again with the header that a tool has begun to want, and only once", async () => {
    const site = await deploy({ isStateless: true })
    const peer = await site.peerFor()
    let refused = 0
    site.tools = [{ name: "a", inputSchema: { properties: { region: { type: "string", "x-mcp-header": "Region" } } } }]
    site.refuses = ({ name }, headers) =>
      name && headers["mcp-param-region"] !== "eu" ? (refused++, refusal(400, -32020)) : undefined
    expect(textOf(await peer.call("a", { region: "eu" }))).toBe("a")
    expect((await peer.call("a", { region: "us" })).error).toMatchObject({ code: -32603, message: /did not run/ })
    expect([site.ran, refused]).toEqual([["a"], 3])
  })
})

describe("any other", () => {
  const refusals = [
    refusal(400, -32602, "Unknown argument: session_id"),
    refusal(404, -32000, "No such session"),
    { status: 404 }
  ]

  it.each(refusals.flatMap((each) => [true, false].map((isStateless) => [each, isStateless])))(
    "costs that call alone after %j (stateless: %s)",
    async (given, isStateless) => {
      let sent = 0
      // Nor does a server that knows no ping lose its session for that.
      const refuses = ({ method, name }) =>
        name === "a" ? (sent++, given) : method === "ping" ? { status: 400 } : undefined
      const site = await deploy({ isStateless, refuses })
      const peer = await site.peerFor()
      const finish = await holding(site, peer)
      expect((await peer.call("a")).error.message).toContain(given.error?.message ?? "HTTP 404")
      expect([await finish(), sent, site.handshakes]).toEqual(["hold", 1, isStateless ? 0 : 1])
    }
  )

  it.each([{ status: 504 }, refusal(500, -32020)])(
    "is not repeated after %j, though its session has gone meanwhile",
    async (ending) => {
      const site = await deploy()
      const peer = await site.peerFor()
      const reply = peer.call("hold", { ending })
      await eventually(() => site.held.length > 0)
      site.sessions.clear()
      await peer.call("a")
      site.held.pop()()
      expect([(await reply).result, site.ran]).toEqual([undefined, ["hold", "a"]])
    }
  )

  it("is told its own error if the upstream refuses what its client has declared", async () => {
    let discovered = 0
    const site = await deploy({
      isStateless: true,
      refusesFirst: ({ method, params }) => {
        if (method === "server/discover") discovered++
        if (JSON.stringify(params._meta).includes("experimental")) return refusal(400, -32602, "Invalid _meta")
      }
    })
    const peer = await site.peerFor("2026-07-28", { capabilities: { experimental: { a: true } } })
    expect([(await peer.call("a")).error.message, discovered]).toEqual(["Invalid _meta", 2])
  })

  it("may have run if its connection is cut", async () => {
    const site = await deploy()
    const peer = await site.peerFor()
    const reply = peer.call("hold")
    await eventually(() => site.held.length > 0)
    site.close()
    expect((await reply).error.message).toContain("may have run, and was not repeated")
  })
})

describe("an upstream that wants a URL visited first", () => {
  const visit = { mode: "url", url: "https://example.com/login", message: "Sign in", elicitationId: "1" }
  const needing = (times) =>
    deploy({
      refuses: ({ name }) =>
        name && times-- > 0 ? refusal(200, -32042, "Sign in first", { elicitations: [visit] }) : undefined
    })
  const converse = async (site, answer, client?) =>
    (await site.peerFor("2026-07-28", client)).converse(() => answer, "tools/call", { name: "a" })

  it.each([1, 2])("asks a 2026-07-28 client %i times, and then runs the call", async (times) => {
    const site = await needing(times)
    const reply = await converse(site, accept())
    expect(reply.asked.map(({ params }) => params)).toEqual(
      Array(times).fill({ mode: "url", url: visit.url, message: visit.message })
    )
    expect([textOf(reply), site.ran]).toEqual(["a", ["a"]])
  })

  it("fails the call if the user declines, cannot be asked, or never finishes there", async () => {
    const site = await needing(Infinity)
    for (const answer of [{ action: "decline" }, accept()])
      expect((await converse(site, answer)).error).toEqual({ code: -32603, message: "Sign in first" })
    expect(JSON.stringify(await converse(site, accept(), { capabilities: {} }))).toContain("elicitation")
    expect(site.ran).toEqual([])
  })

  it("passes the error on to an older client", async () => {
    const { error } = await (await (await needing(1)).peerFor()).call("a")
    expect(error).toMatchObject({ code: -32042, data: { elicitations: [visit] } })
  })
})

describe("the lists", () => {
  it.each([
    ["has no sessions, and says that it announces changes", { hasSessions: false }, 5001],
    ["has sessions, and forgets them", {}, 5001],
    ["acknowledges a listen with an empty filter", { isStateless: true }, 5001],
    ["says that they are never fresh", { isStateless: true, ttlMs: 0 }, 1]
  ])("follow a redeployed upstream that %s", async (_, settings, millis) => {
    const site = await deploy(settings)
    const peer = await site.peerFor()
    await peer.call("a")
    await clock.advance(millis)
    site.tools = [{ name: "new" }]
    site.sessions.clear()
    await eventually(async () => (await peer.names())[0] === "new")
    expect(textOf(await peer.call("new"))).toBe("new")
  })

  it.each(eras)("have the tools of an upstream of %s that declares nothing", async (era) => {
    const peer = await (await deploy({ capabilities: {}, isStateless: era === "2026-07-28" })).peerFor()
    expect([await peer.names(), await peer.list("prompts"), peer.logs]).toEqual([["a", "hold"], [], []])
  })
})
