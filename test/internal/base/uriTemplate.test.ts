import * as Effect from "effect/Effect"
import fc from "fast-check"
import { describe, expect, it } from "vitest"
import { isTemplate, matcherFor } from "../../../src/internal/base/uriTemplate.ts"

const compile = (template) => Effect.runPromise(matcherFor(template))

describe("a URI template", () => {
  it.each([
    ["notes://n/{title}{?page,size}", "notes://n/a%20b?size=2", { title: "a b", size: "2" }],
    ["notes://n/{title}{?page,size}", "notes://n/a?size=2&page=1", { title: "a", page: "1", size: "2" }],
    ["notes://n/{title}{?page}", "notes://n/a?title=b&x=1&page=", { title: "a", page: "" }],
    ["notes://n/{title}{?q}", "notes://n/a?q=x%26y=z/?", { title: "a", q: "x&y=z/?" }],
    ["notes://{id}", "notes://a%2520b", { id: "a%20b" }],
    ["notes://{id}", "notes://a%2Fb", { id: "a/b" }],
    ["notes://{id}", "notes://a,b:c@d=e+f", { id: "a,b:c@d=e+f" }],
    ["notes://{id}", "notes://雷", { id: "雷" }],
    ["notes://a%20b/k={id}", "notes://a%20b/k=1", { id: "1" }],
    ["file:///{+path}", "file:///a/b%20c/d%2520,e", { path: "a/b c/d%20,e" }],
    ["file:///{+path}", "file:///", { path: "" }],
    ["file:///{+path}/meta", "file:///a/meta/b/meta", { path: "a/meta/b" }],
    ["file:///{+path}{?rev}", "file:///a/b?rev=1", { path: "a/b", rev: "1" }],
    ["repo://{name}{/path*}", "repo://r/a,b/year=2020/c%2Fd", { name: "r", path: ["a,b", "year=2020", "c/d"] }],
    ["repo://{name}{/path*}", "repo://r", { name: "r" }],
    ["repo://{name}{/branch}{?q}", "repo://r?q=1", { name: "r", q: "1" }],
    ["repo://r{/a,b}", "repo://r/1/2", { a: "1", b: "2" }],
    ["find://all{?tag*}", "find://all?tag=a&tag=b", { tag: ["a", "b"] }],
    ["find://all{?tag*}", "find://all?tag=a", { tag: ["a"] }],
    ["find://all?v=1{&q}", "find://all?v=1&x=2&q=a", { q: "a" }],
    ["doc://{id}{.format}{#part}", "doc://a.md#b/c", { id: "a", format: "md", part: "b/c" }],
    ["doc://{id}{?q}{#part}", "doc://a#b", { id: "a", part: "b" }],
    ["map://{x,y}{;zoom}", "map://1,2;zoom=3", { x: "1", y: "2", zoom: "3" }]
  ])("%s reads %s", async (template, uri, variables) => {
    expect((await compile(template))(uri)).toStrictEqual(variables)
  })

  it.each([
    ["notes://{id}", "notes://"],
    ["notes://{id}", "notes://a/b"],
    ["notes://{id}", "notes://a?b"],
    ["notes://{id}", "notes://a#b"],
    ["notes://{id}", "notes://%zz"],
    ["notes://{id}", "notes://%ff"],
    ["notes://{id}", "notes://a\u000120"],
    ["notes://{id}", "other://a"],
    ["notes://{id:2}", "notes://abc"],
    ["notes://{id}/data", "notes://a/data/"],
    ["repo://r{/a,b}", "repo://r/1/2/3"],
    ["map://{x,y}", "map://1"],
    ["map://{x,y}", "map://1,2,3"],
    ["map://{x}{;zoom}", "map://1;x=2"],
    ["find://all?v=1{&q}", "find://all?q=a"]
  ])("%s does not match %j", async (template, uri) => {
    expect((await compile(template))(uri)).toBeUndefined()
  })

  describe.each([
    ["n://{v}", "n://"],
    ["n://h/x-{v}", "n://h/x-"],
    ["n://h/{+v}", "n://h/"],
    ["n://h{/v}", "n://h/"],
    ["n://h{/v*}", "n://h/a/"],
    ["n://h{?v}", "n://h?v="],
    ["n://h{?v*}", "n://h?v=a&v="],
    ["n://h?a=1{&v}", "n://h?a=1&v="],
    ["n://h{#v}", "n://h#"],
    ["n://h{;v}", "n://h;v="],
    ["n://h/{a,v}", "n://h/a,"]
  ])("%s", (template, start) => {
    it("matches no dot segment, however it is written", async () => {
      const match = await compile(template)
      const escaped = ["%2e%2E", ".%2e%2fa", "%252e%252e%252fa", "%25%32%65", `%${"25".repeat(2000)}2e`]
      const ended = ["..%2Fa", "a%2F..", "a%2F.%2Fb", "..%5Ca", "a\\..\\b", "..%3Fa", "..%00", ".%09.%2Fa"]
      for (const value of [".", "..", ...escaped, ...ended]) expect(match(start + value), value).toBeUndefined()
    })

    it("matches other dots", async () => {
      const match = await compile(template)
      for (const value of ["v1..2", ".env", "...", "..a", "a..", "a%2F.git%2Fb", "100%25"])
        expect([match(start + value)?.v].flat().at(-1)).toBe(decodeURIComponent(value))
    })
  })

  it("matches a URI of 8,192 characters, and none longer", async () => {
    const match = await compile("n://{id}")
    expect(match("n://".padEnd(8192, "x"))).toBeDefined()
    expect(match("n://".padEnd(8193, "x"))).toBeUndefined()
  })

  it("gives back any values that were encoded into it", async () => {
    const match = await compile("n://{a}/x/{+b}{?c}")
    const unit = fc.constantFrom("%", "2", "5", "/", "?", "#", "&", "=", ",", ";", " ", "+", "x", "é", "😀", "\u0001")
    const value = fc.string({ unit, minLength: 1 })
    const encode = encodeURIComponent
    const roundTrip = fc.property(value, value, value, (a, b, c) => {
      const path = b.split("/").map(encode).join("/")
      expect(match(`n://${encode(a)}/x/${path}?c=${encode(c)}`)).toEqual({ a, b, c })
    })
    fc.assert(roundTrip, { seed: 1, numRuns: 500 })
  })

  it.each(["n://{", "n://}", "n://{}", "n://{a b}", "n://{a{b}}", "n://{=a}"])("%s is malformed", (template) => {
    expect(isTemplate(template)).toBe(false)
  })
})
