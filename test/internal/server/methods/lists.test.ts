import * as Effect from "effect/Effect"
import * as Stream from "effect/Stream"
import { describe, expect, it } from "vitest"
import * as Prompt from "../../../../src/Prompt.ts"
import * as Resource from "../../../../src/Resource.ts"
import * as Tool from "../../../../src/Tool.ts"
import { eras, open } from "../../../support/peer.ts"
import { revisions } from "../../../support/wire.ts"

const handler = () => Effect.succeed("")
const limits = { maxInputBytes: 2000, maxOutputBytes: 2000, maxMessageBytes: 6096 }
const description = "雷".repeat(100)
const names = (count) => Array.from({ length: count }, (_, index) => `n${index}`)

const tool = (name, more = {}) => Tool.make(name, { handler, ...more })
const resource = (name, more = {}) => Resource.make(`n://${name}`, { name, handler, ...more })
const template = (name, more = {}) => Resource.template(`t://${name}/{id}`, { name, handler, ...more })
const lists = [
  { method: "tools/list", key: "tools", make: tool },
  { method: "prompts/list", key: "prompts", make: (name, more) => Prompt.make(name, { handler, ...more }) },
  { method: "resources/list", key: "resources", make: resource },
  { method: "resources/templates/list", key: "resourceTemplates", make: template }
]

/** The names on each page from `cursor` on. */
const pagesOf = async (peer, method, key, cursor?) => {
  const { result } = await peer.request(method, { cursor })
  const rest = result.nextCursor === undefined ? [] : await pagesOf(peer, method, key, result.nextCursor)
  return [result[key].map(({ name }) => name), ...rest]
}

describe.each(lists)("$method", ({ method, key, make }) => {
  const many = names(30).map((name) => make(name, { description }))

  it.each(revisions)("has only the fields of %s", async (revision) => {
    const peer = await open(revision, {
      items: [make("a", { title: "A", icons: [{ src: "data:," }], _meta: { a: 1 } })]
    })
    const [item] = (await peer.request(method)).result[key]
    const titled = revision >= "2025-06-18"
    expect(["title" in item, "_meta" in item, "icons" in item]).toEqual([titled, titled, revision >= "2025-11-25"])
  })

  describe.each(eras)("in %s", (revision) => {
    it.each([undefined, null, ""])("is one page while that fits, from the cursor %j", async (cursor) => {
      expect(await pagesOf(await open(revision, { items: many }), method, key, cursor)).toEqual([names(30)])
    })

    it("pages in order, each page within a frame", async () => {
      const peer = await open(revision, { items: many, limits })
      const pages = await pagesOf(peer, method, key)
      expect(pages.length).toBeGreaterThan(1)
      expect(pages.flat()).toEqual(names(30))
      expect(Math.max(...peer.inbox.lines.map((line) => Buffer.byteLength(line)))).toBeLessThanOrEqual(6096)
    })

    it("neither skips nor repeats when items come and go between pages", async () => {
      const peer = await open(revision, { items: many, limits, listChanged: true })
      const { result } = await peer.request(method)
      const seen = result[key].length
      const { register, remove } = peer.server.registry
      await Effect.runPromise(Effect.all([remove(many[0]), remove(many[seen]), register(make("late", {}))]))
      const rest = await pagesOf(peer, method, key, result.nextCursor)
      expect(rest.flat()).toEqual([...names(30).slice(seen + 1), "late"])
    })

    it("leaves hidden items out", async () => {
      const items = [true, false].map((shown) => make(`${shown}`, { visible: Effect.succeed(shown) }))
      expect(await pagesOf(await open(revision, { items }), method, key)).toEqual([["true"]])
    })

    it("keeps a failure of visible private", async () => {
      const peer = await open(revision, { items: [make("a", { visible: Effect.die("hunter2") })] })
      expect((await peer.request(method)).error.message).toMatch(/^Internal error \(reference \w+\)$/)
    })

    it("refuses a cursor that it did not give", async () => {
      const other = lists.find((list) => list.key !== key)
      const items = [...many, ...names(30).map((name) => other.make(name, { description }))]
      const peer = await open(revision, { items, limits })
      const own = (await peer.request(method)).result.nextCursor
      for (const cursor of ["junk", 0, {}, `${own}!`, (await peer.request(other.method)).result.nextCursor]) {
        expect((await peer.request(method, { cursor })).error.code).toBe(-32602)
      }
    })
  })
})

describe("a template's list", () => {
  const listed = (name) => ({ uri: `t://t/${name}`, name, description })
  const serve = (list, ...others) =>
    open("2025-11-25", { items: [template("t", { list, mimeType: "x/y" }), ...others], limits })

  it.each([
    ["an effect", Effect.succeed(names(20).map(listed))],
    ["a stream", Stream.fromIterable(names(20).map(listed))]
  ])("as %s is paged among the other resources", async (_, list) => {
    const peer = await serve(list, resource("last"), template("u", { list: Effect.succeed([listed("u")]) }))
    expect((await pagesOf(peer, "resources/list", "resources")).flat()).toEqual([...names(20), "last", "u"])
  })

  it("is read only as far as the page needs, and lends its media type", async () => {
    const endless = Stream.map(
      Stream.iterate(0, (index) => index + 1),
      (index) => listed(`n${index}`)
    )
    const { result } = await (await serve(endless)).request("resources/list")
    expect(result.resources[0]).toEqual({ ...listed("n0"), mimeType: "x/y" })
    expect(result.nextCursor).toBeTypeOf("string")
  })

  it.each([
    [Effect.succeed([{ ...listed("a"), description: "x".repeat(7000) }]), /maxMessageBytes/],
    [Effect.fail(new Error("hunter2")), /^Internal error \(reference \w+\)$/]
  ])("is refused when it cannot be sent", async (list, message) => {
    expect((await (await serve(list)).request("resources/list")).error.message).toMatch(message)
  })
})

describe.each(lists.slice(1))("$method on a server with only tools", ({ method, key }) => {
  it("is empty after a handshake", async () => {
    expect((await (await open("2025-11-25", { items: [tool("a")] })).request(method)).result).toEqual({ [key]: [] })
  })

  it("is unknown in 2026-07-28", async () => {
    const peer = await open("2026-07-28", { items: [tool("a")] })
    expect(peer.offers).toEqual({ tools: {} })
    expect((await peer.request(method)).error.code).toBe(-32601)
  })
})
