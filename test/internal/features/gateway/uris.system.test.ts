/** Which upstream has a name, a URI or a template that several have. */
import { describe, expect, test } from "vitest"
import * as Gateway from "../../../../src/Gateway.ts"
import { maxNamedUris } from "../../../../src/internal/features/gateway/named.ts"
import * as Resource from "../../../../src/Resource.ts"
import * as Tool from "../../../../src/Tool.ts"
import { clients } from "../../../support/clients.ts"
import { byHeader, older, serving, visit } from "../../../support/gateway.ts"
import { listen } from "../../../support/http.ts"
import { eras } from "../../../support/peer.ts"
import { eventually, textOf } from "../../../support/wire.ts"

const definesOf = (name) => ({
  tools: [{ name: "query", title: name }],
  prompts: [{ name: "review", title: name }],
  resources: [{ uri: "doc://readme", name }],
  resourceTemplates: [
    { uriTemplate: "order://{id}", name },
    { uriTemplate: `item://{${name}}`, name }
  ]
})
const mount = (NAME, START_MS = "0", options = {}) => Gateway.mount(older(definesOf(NAME), { NAME, START_MS }), options)
const prefixed = () => ["a", "b"].map((name) => mount(name, "0", { prefix: `${name}_` }))
const read = async (peer, uri) => {
  const { result, error } = await peer.request("resources/read", { uri })
  return result?.contents[0].text ?? error.message
}
const linksTo = (...uris) => ({ result: { content: uris.map((uri) => ({ type: "resource_link", uri, name: "n" })) } })
const unclear = expect.stringContaining("cannot tell which")

describe.each(eras)("for a client of %s", (revision) => {
  test.each([
    ["600", "0"],
    ["0", "600"]
  ])("the first mount has what both list, when they start in %s and %s ms", async (first, second) => {
    const peer = await serving(revision, [mount("a", first), mount("b", second)])
    expect(await Promise.all(["doc://readme", "order://1", "item://1"].map((uri) => read(peer, uri)))).toEqual([
      "a",
      "a",
      "a"
    ])
    const titles = async (kind) => (await peer.list(kind)).flatMap(({ title }) => title ?? [])
    expect([await titles("tools"), await titles("prompts")]).toEqual([["a"], ["a"]])
    expect((await peer.list("resourceTemplates")).map(({ name }) => name)).toEqual(["a", "a", "b"])
    expect(peer.logs.filter((line) => line.includes('The name "query" is taken'))).toHaveLength(1)
  })

  test("a link is read from the upstream that gave it, or fails", async () => {
    const peer = await serving(revision, prefixed())
    const uris = ["order://7", "item://7", "doc://readme"]
    await peer.call("b_give", linksTo(...uris, "order://missing"))
    await peer.call("b_give", { result: { content: [{ type: "resource", resource: { uri: "order://8", text: "" } }] } })
    for (const uri of [...uris, "ORDER://%37", "order://8"]) expect(await read(peer, uri), uri).toBe("b")
    expect([await read(peer, "order://missing"), await read(peer, "order://9")]).toEqual(["Not here", "a"])
    await peer.call("b_give", linksTo("order://9"))
    await peer.call("a_give", linksTo("order://7"))
    expect([await read(peer, "order://9"), await read(peer, "order://7")]).toEqual(["b", unclear])
  })
})

test("a call waits for an earlier mount that is slower than the greeting", async () => {
  const peer = await serving("2025-11-25", [mount("a", "4000"), mount("b")])
  expect((await peer.value("seen")).pid).toBe((await peer.list("tools").then(() => peer.value("seen"))).pid)
})

test("the server's own items come first, and a removed mount's names pass to the next", async () => {
  const [a, b] = [mount("a"), mount("b")]
  const peer = await serving("2025-11-25", [a, b], { listChanged: true })
  await peer.names()
  await peer.runtime.runPromise(peer.server.registry.register(Tool.make("query", { execute: () => "own" })))
  await peer.runtime.runPromise(peer.server.registry.remove(a))
  await peer.inbox.notice("notifications/prompts/list_changed")
  expect([textOf(await peer.call("query")), await read(peer, "doc://readme")]).toEqual(["own", "b"])
})

test("a link takes the place of no item of the server's own, and of no page", async () => {
  const options = { name: "own", execute: () => "own" }
  const paged = Gateway.mount(older({ resources: [{ uri: "ui://a/page" }] }, { NAME: "paged" }))
  const own = [Resource.make("own://fixed", options), Resource.template("mine://{id}", options)]
  const peer = await serving("2025-11-25", [...own, paged, ...prefixed()])
  const uris = ["own://fixed", "mine://1", "ui://a/page"]
  await peer.call("b_give", linksTo(...uris))
  expect(await Promise.all(uris.map((uri) => read(peer, uri)))).toEqual(["own", unclear, "paged"])
})

test("a link that has been forgotten is not read from another upstream", async () => {
  const peer = await serving("2025-11-25", prefixed())
  const uris = Array.from({ length: maxNamedUris }, (_, index) => `order://${index}`)
  for (let at = 0; at < uris.length; at += 64) await peer.call("b_give", linksTo(...uris.slice(at, at + 64)))
  expect(await read(peer, "order://0")).toBe("b")
  await peer.call("b_give", linksTo("order://more", "order://yet-more"))
  expect([await read(peer, "order://1"), await read(peer, "order://never")]).toEqual([unclear, "a"])
})

const manyLinks = async (give, count) => {
  const uris = Array.from({ length: count }, (_, index) => `order://many-${index}`)
  for (let at = 0; at < count; at += 512) await give(linksTo(...uris.slice(at, at + 512)))
}

test("a forgotten link is not read from another upstream if its own has no template for it", async () => {
  const bare = Gateway.mount(older({}, { NAME: "b" }), { prefix: "b_" })
  const peer = await serving("2025-11-25", [mount("a"), bare])
  await peer.call("b_give", linksTo("order://first"))
  expect(await read(peer, "order://first")).toBe("b")
  await manyLinks((links) => peer.call("b_give", links), maxNamedUris)
  expect([await read(peer, "order://first"), await read(peer, "item://first")]).toEqual([unclear, "a"])
})

test("one caller's links do not make another's be forgotten", async () => {
  const { root } = await listen({ items: prefixed(), caller: byHeader })
  const [ada, bob] = await Promise.all(["ada", "bob"].map((name) => visit(clients[3], root, name)))
  await bob.call("b_give", linksTo("order://7"))
  await manyLinks((links) => ada.call("b_give", links), maxNamedUris + 1)
  expect((await bob.client.readResource({ uri: "order://7" })).contents[0].text).toBe("b")
})

test("a mount that is withheld keeps its names from the later ones", async () => {
  const peer = await serving("2025-11-25", [
    mount("a", "0", { include: ["query", "doc://*", "order://*"], exclude: ["wirte"] }),
    mount("b")
  ])
  expect((await peer.names()).filter((name) => /query|seen/.test(name))).toEqual(["seen"])
  expect((await peer.call("query")).error.message).toContain('exclude has "wirte"')
  expect(await read(peer, "item://1")).toBe("b")
})

test.each([true, false])("a link steers only the reads of its client; known: %s", async (isKnown) => {
  const { root } = await listen({ items: prefixed(), caller: byHeader })
  const [ada, bob] = await Promise.all(["ada", "bob"].map((name) => visit(clients[3], root, name, isKnown)))
  const textFor = async ({ client }) => (await client.readResource({ uri: "order://7" })).contents[0].text
  await ada.call("b_give", linksTo("order://7"))
  if (isKnown) expect(await textFor(bob)).toBe("a")
  await bob.call("a_give", linksTo("order://7"))
  expect([await textFor(ada), await textFor(bob)]).toEqual(["b", "a"])
  await ada.watch("order://7")
  await eventually(async () => (await ada.value("b_seen")).subscribed.includes("order://7"))
})

test("a list that spans pages has each mount's items once, in the order of the mounts", async () => {
  const tools = Array.from({ length: 40 }, (_, index) => ({ name: `t${index}`, description: "x".repeat(900) }))
  const items = ["600", "0"].map((START_MS, index) =>
    Gateway.mount(older({ tools }, { START_MS }), { prefix: `m${index}_`, include: ["t*"] })
  )
  const peer = await serving("2025-11-25", items, {
    limits: { maxMessageBytes: 16_384, maxInputBytes: 4096, maxOutputBytes: 4096 }
  })
  const [names, cursors] = [[], []]
  do {
    const { result } = await peer.request("tools/list", { cursor: cursors.at(-1) })
    names.push(...result.tools.map(({ name }) => name))
    cursors.push(result.nextCursor)
  } while (cursors.at(-1) !== undefined)
  expect(names).toEqual(["m0_", "m1_"].flatMap((prefix) => tools.map(({ name }) => prefix + name)))
  expect(cursors.length).toBeGreaterThan(2)
  expect(peer.logs.join("\n")).toContain("their list is sent in pages")
})
