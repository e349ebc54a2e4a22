import { expect, test } from "vitest"
import * as Gateway from "../../../../src/Gateway.ts"
import { older, serving, through } from "../../../support/gateway.ts"
import { eventually } from "../../../support/wire.ts"

const defines = {
  tools: [{ name: "DeletePets" }],
  prompts: [{ name: "Review" }],
  resources: [{ uri: "doc://Secret", name: "secret" }],
  resourceTemplates: [{ uriTemplate: "notes://by/{id}", name: "by" }]
}
const isRead = async (peer, uri) => (await peer.request("resources/read", { uri })).result !== undefined
const slips = ({ logs }) => logs.filter((line) => line.includes("matches nothing"))

test("a pattern ignores case, and may be for any kind of item, or for URIs of a template", async () => {
  const exclude = ["delete*", "REVIEW", "doc://secret", "notes://by/private*"]
  const peer = await through("2025-11-25", older(defines), { exclude })
  expect((await peer.names()).filter((name) => /seen|Pets/.test(name))).toEqual(["seen"])
  expect((await peer.call("DeletePets")).error.message).toBe('Unknown tool: "DeletePets"')
  expect([await peer.list("prompts"), await peer.list("resources"), slips(peer)]).toEqual([[], [], []])
  const uris = ["doc://Secret", "notes://by/PRIVATE1", "notes://by/1"]
  expect(await Promise.all(uris.map((uri) => isRead(peer, uri)))).toEqual([false, false, true])
})

test.each(["delete_pets", "crash,hold", "docs://secret", "up_crash", ""])(
  "nothing of a mount is served while %j matches nothing",
  async (pattern) => {
    const guarded = Gateway.mount(older(defines), { prefix: "up_", exclude: ["big", pattern] })
    const peer = await serving("2026-07-28", [guarded, Gateway.mount(older(), { include: ["seen"] })])
    const problem = `is not served, since exclude has "${pattern}", which matches nothing`
    expect((await peer.call("up_DeletePets")).error.message).toContain(problem)
    expect([await peer.names(), await peer.list("prompts"), await peer.list("resources")]).toEqual([["seen"], [], []])
    for (const uri of ["doc://Secret", "notes://by/1", "other://1"]) expect(await isRead(peer, uri)).toBe(false)
    expect(slips(peer)).toEqual([expect.stringContaining(problem)])
  }
)

test("a pattern that has matched, and no longer does, is logged once", async () => {
  const peer = await through("2025-11-25", older(defines), { exclude: ["delete*"] })
  await peer.call("grow", { name: "late", replaces: true })
  await eventually(async () => (await peer.names()).includes("late"))
  await peer.call("grow", { name: "later" })
  await eventually(async () => (await peer.names()).includes("later"))
  expect(slips(peer)).toEqual([expect.stringContaining('has changed its lists, and exclude has "delete*"')])
})
