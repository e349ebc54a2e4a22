import * as Effect from "effect/Effect"
import { describe, expect, it } from "vitest"
import { InvalidArgument, ResourceNotFound, ToolError } from "../src/Errors.ts"
import * as Resource from "../src/Resource.ts"
import * as Server from "../src/Server.ts"
import { eras, open } from "./support/peer.ts"

const fixed = (contents, more = {}, uri = "n://a") =>
  Resource.make(uri, { name: "a", handler: () => Effect.succeed(contents), ...more })
const echoing = (template, more = {}) =>
  Resource.template(template, { name: "t", handler: (found) => Effect.succeed(JSON.stringify(found)), ...more })

describe.each(eras)("resources in %s", (revision) => {
  const read = async (items, uri = "n://a", options = {}) => {
    const peer = await open(revision, { items, ...options })
    return { ...(await peer.request("resources/read", { uri })), logs: peer.logs }
  }
  const notFound = (uri) => ({
    code: revision === "2026-07-28" ? -32602 : -32002,
    message: "Resource not found",
    data: { uri }
  })

  it("advertises resources and nothing else", async () => {
    expect((await open(revision, { items: [fixed("")] })).offers).toEqual({ resources: { subscribe: true } })
  })

  it.each([
    ["text", "雷", [{ uri: "n://a", mimeType: "x/y", text: "雷" }]],
    ["empty text", "", [{ uri: "n://a", mimeType: "x/y", text: "" }]],
    ["a view of bytes", Uint8Array.of(9, 0, 255, 9).subarray(1, 3), [{ uri: "n://a", mimeType: "x/y", blob: "AP8=" }]],
    [
      "parts",
      [{ text: "a" }, { uri: "n://b", mimeType: "z/z", blob: Uint8Array.of(1) }],
      [
        { uri: "n://a", mimeType: "x/y", text: "a" },
        { uri: "n://b", mimeType: "z/z", blob: "AQ==" }
      ]
    ]
  ])("reads %s", async (_, contents, expected) => {
    expect((await read([fixed(contents, { mimeType: "x/y" })])).result.contents).toEqual(expected)
  })

  it("prefers a fixed resource, and then the first template to match", async () => {
    const items = [echoing("n://{first}"), echoing("n://{+second}"), fixed("fixed")]
    const texts = ["n://a", "n://b", "n://b/c"].map(async (uri) => (await read(items, uri)).result.contents[0].text)
    expect(await Promise.all(texts)).toEqual(["fixed", '{"first":"b"}', '{"second":"b/c"}'])
  })

  it("answers for a hidden resource as for one that is not there", async () => {
    const visible = Effect.succeed(false)
    const items = [fixed("secret", { visible }), echoing("t://{id}", { visible })]
    for (const uri of ["n://a", "t://1", "x://none"]) expect((await read(items, uri)).error).toEqual(notFound(uri))
  })

  it("names the URI that was asked for, and not the handler's", async () => {
    const handler = () => Effect.fail(new ResourceNotFound({ uri: "file:///hunter2" }))
    expect((await read([fixed("", { handler })])).error).toEqual(notFound("n://a"))
  })

  it("cuts a long URI short in its error", async () => {
    expect((await read([fixed("")], "n://".padEnd(100_000, "x"))).error.data.uri).toHaveLength(512)
  })

  it.each([undefined, null, 7, {}])("refuses the uri %j", async (uri) => {
    const peer = await open(revision, { items: [fixed("")] })
    expect((await peer.request("resources/read", { uri })).error.code).toBe(-32602)
  })

  it.each([
    ["a failure", { handler: () => Effect.fail(new Error("hunter2")) }],
    ["a throw", { handler: () => JSON.parse("hunter2") }],
    ["a failure of visible", { visible: Effect.fail(new Error("hunter2")) }]
  ])("keeps %s for the log", async (_, more) => {
    const { error, logs } = await read([fixed("", more)])
    expect(error).toEqual({ code: -32603, message: expect.stringMatching(/^Internal error \(reference \w+\)$/) })
    expect(logs.join()).toContain("hunter2")
  })

  it.each([undefined, 7, { password: "hunter2" }])("does not send the return value %j", async (value) => {
    expect((await read([fixed(value)])).error).toEqual({ code: -32603, message: expect.stringMatching(/^Internal/) })
  })

  it.each([
    [new ToolError({ message: "Try later" }), "Try later"],
    [new InvalidArgument({ message: "hunter2" }), "Invalid argument"]
  ])("words %s for the client", async (failure, message) => {
    expect((await read([fixed("", { handler: () => Effect.fail(failure) })])).error).toEqual({ code: -32602, message })
  })

  it("sends a result of exactly maxOutputBytes, and no part of a longer one", async () => {
    const room = 1000 - JSON.stringify({ contents: [{ uri: "n://a", text: "" }] }).length
    const sized = (length) => read([fixed("x".repeat(length))], "n://a", { limits: { maxOutputBytes: 1000 } })
    expect((await sized(room)).result.contents[0].text).toHaveLength(room)
    expect((await sized(room + 1)).error).toEqual({ code: -32603, message: expect.stringContaining("maxOutputBytes") })
  })

  it.each([
    [undefined, [0, "private"]],
    [{ ttl: "2 seconds" }, [2000, "private"]],
    [{ ttl: 0.5, scope: "public" }, [1, "public"]]
  ])("sends the cache hint %j only where the revision has one", async (cache, hint) => {
    const { ttlMs, cacheScope } = (await read([fixed("", { cache })])).result
    expect([ttlMs, cacheScope]).toEqual(revision === "2026-07-28" ? hint : [undefined, undefined])
  })
})

it.each([
  ["a relative URI", [fixed("", {}, "notes")], "absolute URI"],
  ["variables in a fixed URI", [fixed("", {}, "n://a/{id}")], "Resource.template"],
  ["a malformed template", [echoing("n://{id")], "RFC 6570"],
  ["no name", [fixed("", { name: "" })], "needs a name"],
  ["a negative ttl", [fixed("", { cache: { ttl: -1 } })], "cache.ttl"],
  ["a URI twice", [fixed(""), fixed("")], "already registered"],
  ["a description longer than a frame", [fixed("", { description: "x".repeat(300_000) })], "too long"]
])("a server with %s is not made", async (_, items, text) => {
  const error = await Effect.runPromise(Effect.flip(Server.make({ items })))
  expect([error._tag, error.message]).toEqual(["InvalidConfig", expect.stringContaining(text)])
})
