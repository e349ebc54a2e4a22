import * as Effect from "effect/Effect"
import { describe, expect, it } from "vitest"
import * as Prompt from "../../../../../src/Prompt.ts"
import * as Resource from "../../../../../src/Resource.ts"
import * as Tool from "../../../../../src/Tool.ts"
import { listen, mirrorsOf, post, postStateless, readEvents, replyIn } from "../../../../support/http.ts"
import { makeTools, tracked } from "../../../../support/site.ts"
import { call, cancel, eventually, notification, request, stateless, textOf } from "../../../../support/wire.ts"

const mirrored = (type: string, name: string) => ({ type, "x-mcp-header": name })
const properties = {
  region: mirrored("string", "Region"),
  dry: mirrored("boolean", "Dry"),
  page: { type: "object", properties: { size: mirrored("integer", "Size") } }
}
const others = [
  Tool.make("query", { input: { type: "object", properties }, handler: () => Effect.succeed("ran") }),
  Resource.make("notes://雷", { name: "note", handler: () => Effect.succeed("text") }),
  Prompt.make("greet", { handler: () => Effect.succeed("Hello") })
]
const open = async (options = {}) => {
  const tools = makeTools()
  return { ...tools, ...(await listen({ items: [...tools.items, ...others], ...options })) }
}
const echo = call(1, "echo", { text: "a" })
const base64 = (text: string) => `=?base64?${Buffer.from(text).toString("base64")}?=`
const outcome = async (response: Response) => [response.status, (await response.json()).error?.code]

describe("a stateless POST", () => {
  it("gets plain JSON and no session, whatever session it names", async () => {
    const response = await postStateless((await open()).root, echo, { headers: { "mcp-session-id": "gone" } })
    expect(response.headers.get("content-type")).toBe("application/json")
    expect(response.headers.has("mcp-session-id")).toBe(false)
    expect(textOf(await response.json())).toBe("a")
  })

  it("becomes a stream without event ids when progress comes first, and ends with its reply", async () => {
    const { root, release } = await open()
    const response = await postStateless(root, call(1, "hold", {}, tracked))
    expect(response.headers.get("x-accel-buffering")).toBe("no")
    const stream = readEvents(response)
    await stream.inbox.notice("notifications/progress")
    release()
    await eventually(() => stream.ended)
    expect(stream.inbox.messages.map(({ params, id }) => params?.progress ?? { id })).toEqual([1, 2, { id: 1 }])
    expect(stream.text).not.toMatch(/^id:/m)
  })

  it.each([
    ["before its headers", {}],
    ["as a stream", tracked]
  ])("is cancelled when it is dropped %s", async (_, more) => {
    const { root, running, seen } = await open()
    const abort = new AbortController()
    postStateless(root, call(1, "hold", {}, more), { signal: abort.signal }).then(readEvents, () => {})
    await running(1)
    abort.abort()
    await running(0)
    expect(seen).toMatchObject({ interrupted: 1, finished: 0 })
  })

  it("cannot be cancelled by another POST that names its id", async () => {
    const { root, running, release } = await open()
    const held = postStateless(root, call(1, "hold"))
    await running(1)
    expect((await postStateless(root, cancel(1))).status).toBe(202)
    release()
    expect(textOf(await replyIn(await held))).toBe("released")
  })

  it("carries a listen until it is dropped", async () => {
    const { root, server } = await open({ listChanged: true })
    const listening = request(7, "subscriptions/listen", { notifications: { toolsListChanged: true } })
    const stream = readEvents(await postStateless(root, listening))
    await stream.inbox.notice("notifications/subscriptions/acknowledged")
    await Effect.runPromise(server.registry.remove("echo"))
    await stream.inbox.notice("notifications/tools/list_changed")
    await stream.close()
    await expect.poll(() => Effect.runSync(server.stats).listening, { timeout: 20_000 }).toBe(0)
    expect((await postStateless(root, listening, { headers: { accept: "application/json" } })).status).toBe(406)
  })

  it.each([
    ["an unknown method", request(1, "no/such"), 404, -32601],
    ["a method of the older revisions", request(1, "initialize"), 404, -32601],
    ["an unknown tool", call(1, "missing"), 200, -32602],
    ["an ask that the client cannot answer", call(1, "confirm"), 400, -32021],
    ["a response", { jsonrpc: "2.0", id: 1, result: {} }, 400, -32600]
  ])("with %s gets its status", async (_, message, status, code) => {
    expect(await outcome(await postStateless((await open()).root, message))).toEqual([status, code])
  })

  it("gets 400 without its _meta, or with a version that the server lacks", async () => {
    const url = `${(await open()).root}/mcp`
    expect(await outcome(await post(url, echo, mirrorsOf(echo)))).toEqual([400, -32602])
    const future = JSON.stringify(stateless(echo)).replace("2026-07-28", "2099-01-01")
    const response = await post(url, future, { ...mirrorsOf(echo), "mcp-protocol-version": "2099-01-01" })
    expect(response.status).toBe(400)
    const data = { requested: "2099-01-01", supported: expect.arrayContaining(["2026-07-28"]) }
    expect(await response.json()).toMatchObject({ id: 1, error: { code: -32022, data } })
    expect(await outcome(await post(url, future, mirrorsOf(echo)))).toEqual([400, -32020])
  })

  it("gets 202 and no body for a notification", async () => {
    const response = await postStateless((await open()).root, notification("notifications/anything"))
    expect([response.status, await response.text()]).toEqual([202, ""])
  })
})

describe("the Mcp-* headers", () => {
  const read = request(1, "resources/read", { uri: "notes://雷" })
  const query = (args) => call(1, "query", args)
  const ask = async (message, headers) => {
    const all = Object.entries({ ...mirrorsOf(message), ...headers }).filter(([, value]) => value !== undefined)
    return post(`${(await open()).root}/mcp`, stateless(message), Object.fromEntries(all))
  }

  it.each([
    [echo, "mcp-protocol-version", undefined],
    [echo, "mcp-protocol-version", "2025-11-25"],
    [echo, "mcp-method", undefined],
    [echo, "mcp-method", "Tools/Call"],
    [echo, "mcp-name", undefined],
    [echo, "mcp-name", "blob"],
    [echo, "mcp-name", "=?base64?ZWNobw?="],
    [echo, "mcp-name", "=?BASE64?ZWNobw==?="],
    [request(1, "prompts/get", { name: "greet" }), "mcp-name", "other"],
    [read, "mcp-name", base64("notes://other")],
    [query({ region: "eu" }), "mcp-param-region", undefined],
    [query({ region: "eu" }), "mcp-param-region", "us"],
    [query({ region: "é" }), "mcp-param-region", "é"],
    [query({}), "mcp-param-region", "eu"],
    [query({ dry: true }), "mcp-param-dry", "True"],
    [query({ page: { size: 16 } }), "mcp-param-size", "0x10"],
    [query({ page: '{"size":16}' }), "mcp-param-size", undefined]
  ])("refuse %j with %s: %s", async (message, header, value) => {
    const response = await ask(message, { [header]: value })
    expect(response.status).toBe(400)
    const error = { code: -32020, message: expect.stringMatching(new RegExp(header, "i")) }
    expect(await response.json()).toMatchObject({ id: 1, error })
  })

  it.each([
    [echo, "mcp-name", base64("echo")],
    [echo, "mcp-param-unknown", "anything"],
    [read, "mcp-name", base64("notes://雷")],
    [query({ region: " a\nb " }), "mcp-param-region", base64(" a\nb ")],
    [query({ region: "" }), "mcp-param-region", ""],
    [query({ region: null }), "mcp-param-region", undefined],
    [query({ dry: false }), "mcp-param-dry", "false"],
    [query({ page: { size: -42 } }), "mcp-param-size", "-42.0"]
  ])("pass %j with %s: %s", async (message, header, value) => {
    expect(await outcome(await ask(message, { [header]: value }))).toEqual([200, undefined])
  })

  it.each([
    [{ a: mirrored("string", "") }, "not a header name"],
    [{ a: mirrored("string", "My Region") }, "not a header name"],
    [{ a: mirrored("number", "A") }, "a string, an integer or a boolean"],
    [{ a: mirrored("string", "Same"), b: mirrored("string", "same") }, "x-mcp-header on b"],
    [{ a: { type: "array", items: mirrored("string", "A") } }, "plain property"]
  ])("cannot be declared as %j", async (declared, words) => {
    const tool = Tool.make("bad", {
      input: { type: "object", properties: declared },
      handler: () => Effect.succeed("")
    })
    await expect(listen({ items: [tool] })).rejects.toThrow(words)
  })
})
