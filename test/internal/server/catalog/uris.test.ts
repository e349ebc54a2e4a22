/** Hosts spell a URI in their own ways, and each spelling names the same resource. */
import * as Effect from "effect/Effect"
import { describe, expect, it } from "vitest"
import * as Call from "../../../../src/Call.ts"
import { ToolError } from "../../../../src/Errors.ts"
import * as Resource from "../../../../src/Resource.ts"
import { eras, open } from "../../../support/peer.ts"

const fixed = (uri, more = {}) => Resource.make(uri, { name: "n", handler: () => Effect.succeed(uri), ...more })
const template = (uri, more = {}) =>
  Resource.template(uri, { name: "n", handler: (variables) => Effect.succeed(JSON.stringify(variables)), ...more })
const read = (peer, uri) => peer.request("resources/read", { uri })

it.each([
  ["file:///año.txt", "file:///a%C3%B1o.txt"],
  ["file:///a%C3%B1o.txt", "file:///año.txt"],
  ["file:///a%C3%B1o.txt", "file:///a%c3%b1o.txt"],
  ["file:///my notes.txt", "file:///my%20notes.txt"],
  ["file:///~me/a", "file:///%7Eme/%61"],
  ["docs://Guide/Intro", "DOCS://guide/Intro"],
  ["docs://g/b/", "docs://g/./a/../b/."],
  ["docs://g/b?q=é#é", "docs://g/b?q=%C3%A9#%c3%a9"]
])("reads %s as %s", async (listed, asked) => {
  const peer = await open("2025-11-25", { items: [template("file:///{+path}"), fixed(listed)] })
  expect((await read(peer, asked)).result.contents).toEqual([{ uri: asked, text: listed }])
})

it.each([
  ["docs://g/a/b", "docs://g/a%2Fb"],
  ["docs://g/Intro", "docs://g/intro"],
  ["docs://Me@g/a", "docs://me@g/a"],
  ["docs://g/a%20b", "docs://g/a%2520b"],
  ["docs://g/a", "docs://g/a\ud83c"]
])("does not take %s for %s", async (listed, asked) => {
  expect((await read(await open("2025-11-25", { items: [fixed(listed)] }), asked)).error.code).toBe(-32002)
})

it("tells equivalent resources apart by their exact URIs, and keeps a hidden one hidden", async () => {
  const items = [fixed("a://h/é"), fixed("a://h/%C3%A9"), fixed("a://h/ñ", { visible: Effect.succeed(false) })]
  const peer = await open("2025-11-25", { items })
  for (const uri of ["a://h/é", "a://h/%C3%A9"]) expect((await read(peer, uri)).result.contents[0].text).toBe(uri)
  expect((await read(peer, "a://h/%C3%B1")).error).toMatchObject({ code: -32002, data: { uri: "a://h/%C3%B1" } })
})

it.each([
  ["x://h/año/{id}", "x://h/a%C3%B1o/A%20b", { id: "A b" }],
  ["x://h/a%c3%b1o/{id}", "x://h/año/1", { id: "1" }],
  ["x://Host/{Id}", "X://hOST/Ab", { Id: "Ab" }],
  ["x://{id}/~", "X://Ab/%7e", { id: "Ab" }],
  ["x://h/a/{id}", "x://h/b/../a/./1", { id: "1" }],
  ["x://h/{id}{?page}", "x://h/é?page=%31", { id: "é", page: "1" }],
  ["x://h{/a}{/b}", "x://h/1/2", { a: "1", b: "2" }],
  ["x://h{/a}{/b}", "x://h/1", { a: "1" }],
  ["x://h{/a}{/b*}", "x://h/1/2/3", { a: "1", b: ["2", "3"] }],
  ["x://h/f{.a}{.b}", "x://h/f.tar.gz", { a: "tar", b: "gz" }],
  ["x://h/f{;a}{;b}", "x://h/f;b=2", { b: "2" }],
  ["x://h/f{?a}{&b}", "x://h/f?b=2", { b: "2" }],
  [
    "x://h/{a}{/b}{.c}{;d}{?e}{&f}{#g}",
    "x://h/1/2.3;d=4?e=5&f=6#7",
    { a: "1", b: "2", c: "3", d: "4", e: "5", f: "6", g: "7" }
  ]
])("matches %s with %s", async (uriTemplate, uri, variables) => {
  const peer = await open("2025-11-25", { items: [template(uriTemplate)] })
  expect(JSON.parse((await read(peer, uri)).result.contents[0].text)).toEqual(variables)
  expect(peer.logs).toEqual([])
})

describe.each(eras)("in revision %s", (revision) => {
  it.each([
    ["notes://{id}", ["notes://..%2Fprivate", "NOTES://%2e%2e%2fprivate", "notes://..", "notes://..%5Cprivate"]],
    ["file:///{+path}", ["file:///../a", "file:///a/../b", "FILE:///a/%2E%2E/b", "file:///./a", "file:///a/..%2Fb"]],
    ["x://h/a{/path*}", ["x://h/a/b/../c", "x://H/a/b/../c", "x://h/a/../a/b"]],
    ["x://h/a/{id}", ["x://h/b/../a/..%2Fc"]]
  ])("%s finds nothing for a variable with a dot segment", async (uriTemplate, uris) => {
    const peer = await open(revision, { items: [template(uriTemplate)] })
    for (const uri of uris) expect((await read(peer, uri)).error, uri).toMatchObject({ data: { uri } })
  })

  it.each([
    [fixed("x://h/año"), "X://H/a%c3%b1o", "x://h/año"],
    [template("x://h/{id}"), "x://h/a%C3%B1o", "x://h/año"],
    [template("x://h/{id}"), "x://h/año", "x://h/a%C3%B1o"]
  ])("a subscriber hears of an update once, in its own spelling (%#)", async (item, subscribed, updated) => {
    const peer = await open(revision, { items: [item] })
    if (revision === "2025-11-25") await peer.request("resources/subscribe", { uri: subscribed })
    else {
      peer.start("subscriptions/listen", { notifications: { resourceSubscriptions: [subscribed] } })
      await peer.inbox.notice("notifications/subscriptions/acknowledged")
    }
    for (const uri of [updated, "x://h/other"]) await peer.runtime.runPromise(peer.server.registry.updated(uri))
    expect((await peer.heard("notifications/resources/updated")).map(({ uri }) => uri)).toEqual([subscribed])
  })

  it("what is read or listed inherits _meta, unless it has its own", async () => {
    const _meta = { ui: { prefersBorder: true } }
    const parts = [{ text: "a" }, { text: "b", _meta: { own: 1 } }]
    const list = Effect.succeed([{ uri: "t://1", name: "one" }])
    const items = [
      fixed("r://r", { _meta, handler: () => Effect.succeed(parts) }),
      template("t://{id}", { _meta, list })
    ]
    const peer = await open(revision, { items })
    const metaOf = async (uri) => (await read(peer, uri)).result.contents.map((part) => part._meta)
    expect([await metaOf("r://r"), await metaOf("t://1")]).toEqual([[_meta, { own: 1 }], [_meta]])
    expect((await peer.request("resources/list")).result.resources.map((each) => each._meta)).toEqual([_meta, _meta])
  })
})

it("shows middleware the registered spelling, so that no other one gets past it", async () => {
  const middleware = (run) =>
    Effect.flatMap(Call.Call, ({ name }) => (name.startsWith("app://admin/") ? new ToolError({ message: "No" }) : run))
  const peer = await open("2025-11-25", {
    middleware,
    items: [fixed("app://admin/keys"), template("app://admin/u/{id}")]
  })
  for (const uri of ["APP://admin/keys", "app://ADMIN/keys", "app://%61dmin/keys", "app://Admin/x/../u/1"]) {
    expect((await read(peer, uri)).error.message).toBe("No")
  }
})

it.each([
  [[fixed("notes://README"), template("notes://{id}")], "notes://readme", '{"id":"readme"}'],
  [[template("x://users/{a}"), template("x://{org}/{a}")], "x://Users/1", '{"org":"Users","a":"1"}'],
  [[template("x://Docs/{a}"), template("x://docs/{b}")], "x://docs/1", '{"b":"1"}']
])("prefers a match as written to one in another case (%#)", async (items, uri, text) => {
  expect((await read(await open("2025-11-25", { items }), uri)).result.contents[0].text).toBe(text)
})
