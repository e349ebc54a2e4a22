import * as Effect from "effect/Effect"
import { expect, test } from "vitest"
import * as Gateway from "../../../../src/Gateway.ts"
import * as Tool from "../../../../src/Tool.ts"
import { serving } from "../../../support/gateway.ts"
import { McpServer } from "@modelcontextprotocol/server"
import { Registry } from "../../../../src/Registry.ts"

/** Each of its tools answers with `name`. */
const mount = (name, prefix, tools, description = "") => {
  const server = new McpServer({ name, version: "1.0.0" })
  for (const tool of tools)
    server.registerTool(tool, { description }, () => ({ content: [{ type: "text", text: name }] }))
  return Gateway.mount({ server: () => server }, { name, prefix, isolation: "shared" })
}

const answering = (peer, ...names) =>
  Promise.all(names.map(async (name) => (await peer.call(name)).result?.content[0].text))

test("a name goes to the earliest mount that has it, whatever the lengths of their prefixes", async () => {
  const long = "p".repeat(64)
  const peer = await serving("2025-11-25", [
    mount("middle", "a_", ["b_x"]),
    mount("inner", "a_b_", ["x", "y"]),
    mount("bare", "", ["a_b_x", "a_b_y", "a_b_z", "a"]),
    mount("twin", "a_", ["b_z", "w"]),
    mount("long", long, ["cut"])
  ])
  const names = await peer.names()
  expect(names.slice(0, -1)).toEqual(["a_b_x", "a_b_y", "a_b_z", "a", "a_w"])
  expect(names.at(-1).startsWith(long)).toBe(false)
  expect(await answering(peer, ...names, "a_b_w")).toEqual([
    "middle",
    "inner",
    "bare",
    "bare",
    "twin",
    "long",
    undefined
  ])
})

test("calls follow the mounts that come and go", async () => {
  const [first, second] = [mount("first", "a_", ["b_x"]), mount("second", "a_b_", ["x", "y"])]
  const change = (name, apply) => Tool.make(name, { handler: () => Effect.as(Registry.use(apply), "done") })
  const changes = [change("add", ({ register }) => register(second)), change("drop", ({ remove }) => remove(first))]
  const peer = await serving("2025-11-25", [...changes, first], { listChanged: true })
  expect(await answering(peer, "a_b_x", "a_b_y")).toEqual(["first", undefined])
  await peer.call("add")
  expect(await answering(peer, "a_b_x", "a_b_y")).toEqual(["first", "second"])
  await peer.call("drop")
  expect(await answering(peer, "a_b_x", "a_b_y")).toEqual(["second", "second"])
})

test("a later page leaves out the names that an earlier page has taken", async () => {
  const tools = Array.from({ length: 30 }, (_, index) => `t${index}`)
  const description = "x".repeat(900)
  const items = [mount("first", "", tools, description), mount("second", "", [...tools, "more"], description)]
  const limits = { maxMessageBytes: 16_384, maxInputBytes: 4096, maxOutputBytes: 4096 }
  const peer = await serving("2025-11-25", items, { limits })
  const pages = []
  do pages.push((await peer.request("tools/list", { cursor: pages.at(-1)?.nextCursor })).result)
  while (pages.at(-1).nextCursor !== undefined)
  expect(pages.length).toBeGreaterThan(1)
  expect(pages.flatMap((page) => page.tools.map(({ name }) => name))).toEqual([...tools, "more"])
})
