/** Paging over real transports, with the official clients. */
import { readFileSync } from "node:fs"
import { expect, it } from "vitest"
import { Task, Tool } from "../../../../src/index.ts"
import format1 from "../../../fixtures/paging-format-1.json" with { type: "json" }
import { clients, connectClient } from "../../../support/clients.ts"
import { listen, openSession, postStateless, replyIn } from "../../../support/http.ts"
import { fromRoot, startHttp, startStdio } from "../../../support/process.ts"
import { describeRedis, documentedAcl, ownRedis } from "../../../support/redis.ts"
import { call, eventually, request, stateless } from "../../../support/wire.ts"
import { cursorOf, joined, pagesFrom } from "./reading.ts"

const args = [fromRoot("test/fixtures/paged.mjs")]
const wanted = { unit: 'A "line" of 雷 and 🍵\n', times: 40_000 }
const text = wanted.unit.repeat(wanted.times)
const ask = async ({ root }, message, options?) => replyIn(await postStateless(root, message, options))
const callAt = (node) => async (name, input) => (await ask(node, call(1, name, input))).result

it.each(clients)("$name reads a long result to its end", async (kind) => {
  const root = kind.transport === "stdio" ? undefined : (await startHttp(args)).root
  const { client, call: callTool } = await connectClient(kind, { args, root })
  expect(client.getServerCapabilities().extensions).toBeUndefined()
  expect((await client.listTools()).tools.map(({ name }) => name)).toEqual(["read_more", "repeat", "rows"])
  const pages = await pagesFrom(await callTool("repeat", wanted), callTool)
  expect([pages.length, joined(pages) === text]).toEqual([23, true])
  const rows = await pagesFrom(await callTool("rows", wanted), callTool)
  expect(JSON.parse(joined(rows)).rows).toHaveLength(wanted.times)
})

it("keeps an anonymous session's pages to that session", async () => {
  const server = await listen({ items: [Tool.make("t", { execute: () => text })], paging: true })
  const [own, other] = await Promise.all([openSession(server.root), openSession(server.root)])
  const more = call(2, "read_more", { cursor: cursorOf((await own.ask(call(1, "t"))).result) })
  const replies = [await own.ask(more), await other.ask(more), await ask(server, more)]
  expect(replies.map(({ result }) => result.isError)).toEqual([undefined, true, true])
})

it("pages the result of a task", async () => {
  const server = await listen(
    { items: [Tool.make("t", { task: true, execute: () => text })], paging: true },
    Task.layer({ url: "memory:" })
  )
  const capabilities = { extensions: { "io.modelcontextprotocol/tasks": {} } }
  const { taskId } = (await ask(server, call(1, "t"), { capabilities })).result
  const get = () => ask(server, request(2, "tasks/get", { taskId }), { capabilities, headers: { "mcp-name": taskId } })
  const first = await eventually(async () => (await get()).result.result)
  expect(joined(await pagesFrom(first, callAt(server))) === text).toBe(true)
})

it.each([false, true])("loads its code only if it is on (%s)", async (paging) => {
  const asModule = (code) => `data:text/javascript,${encodeURIComponent(code)}`
  const hooks = `import { writeSync } from "node:fs"
export const load = (url, context, next) => (writeSync(2, url + "\\n"), next(url, context))`
  const register = `import { register } from "node:module"; register(${JSON.stringify(asModule(hooks))})`
  const server = startStdio(["--import", asModule(register), ...args], { env: { PAGING: `${paging}` } })
  await server.ask(stateless(call(1, "repeat", { unit: "x", times: 1 })))
  const ours = server.stderr.split("\n").filter((line) => /^file:(?!.*node_modules)/.test(line))
  expect(ours.some((url) => readFileSync(new URL(url), "utf8").includes("sluice-mcp/nextCursor"))).toBe(paging)
})

describeRedis("With Redis", () => {
  const nodeOn = (url) => startHttp(args, { env: { REDIS_URL: url } })

  it("two nodes give pages in turn under the ACL in the docs, and every key expires", async () => {
    const redis = await ownRedis()
    await redis.cli(...documentedAcl)
    const url = redis.url.replace("//", "//mcp:password@")
    const nodes = await Promise.all([nodeOn(url), nodeOn(url)])
    let turn = 0
    const callAny = (name, input) => callAt(nodes[turn++ % 2])(name, input)
    const pages = await pagesFrom(await callAny("repeat", wanted), callAny)
    expect([pages.length, joined(pages) === text]).toEqual([23, true])

    const [id] = cursorOf(pages[0]).split(".")
    const [record] = await redis.cli("GET", `sluice:text-record:${id}`)
    expect(JSON.parse(record)).toEqual({
      ...JSON.parse(format1.record),
      bytes: Buffer.byteLength(text),
      secret: expect.any(String)
    })
    for (const key of await redis.cli("KEYS", "*")) {
      const minutes = Math.ceil(Number(await redis.cli("PTTL", key)) / 60_000)
      expect([key, minutes]).toEqual([key, /-(?:shares|order|entries)$/.test(key) ? 20 : 10])
    }
  })

  it("opens a text of format 1, asks for a retry at a later format, and knows none that is broken", async () => {
    const redis = await ownRedis()
    const node = await nodeOn(redis.url)
    await redis.cli("SET", `sluice:text:${format1.id}`, format1.text)
    const readWith = async (record) => {
      await redis.cli("SET", `sluice:text-record:${format1.id}`, record)
      return ask(node, call(1, "read_more", { cursor: format1.cursor }))
    }
    expect((await readWith(format1.record)).result.content).toEqual([{ type: "text", text: format1.page }])
    expect((await readWith('{"v":2}')).error.message).toContain("cannot read")
    expect((await readWith('{"v":1}')).result.isError).toBe(true)
  })

  it("gives the first page alone while Redis is away", async () => {
    const redis = await ownRedis()
    const node = await nodeOn(redis.url)
    const cursor = cursorOf(await callAt(node)("repeat", wanted))
    await redis.stop()
    const alone = await callAt(node)("repeat", wanted)
    expect([alone.isError, cursorOf(alone), text.startsWith(alone.content[0].text)]).toEqual([true, undefined, true])
    expect(alone.content[1].text).toContain("The tool did run")
    expect((await ask(node, call(1, "read_more", { cursor }))).error.message).toContain("out of reach")
  })
})
