import * as Effect from "effect/Effect"
import { describe, expect, it } from "vitest"
import * as Ask from "../../../../src/Ask.ts"
import * as Prompt from "../../../../src/Prompt.ts"
import * as Resource from "../../../../src/Resource.ts"
import { eras, open } from "../../../support/peer.ts"

const handler = () => Effect.succeed("")
const kinds = [
  { ref: { type: "ref/prompt", name: "p" }, make: (more) => Prompt.make("p", { handler, ...more }) },
  {
    ref: { type: "ref/resource", uri: "n://{id}" },
    make: (more) => Resource.template("n://{id}", { name: "t", handler, ...more })
  }
]
const cases = eras.flatMap((revision) => kinds.map((kind) => ({ revision, ...kind })))

describe.each(cases)("completion of $ref.type in $revision", ({ revision, ref, make }) => {
  const complete = async (id, params = {}, more = {}) => {
    const peer = await open(revision, { items: [make({ complete: { id }, ...more })] })
    expect(peer.offers.completions).toEqual({})
    return peer.request("completion/complete", { ref, argument: { name: "id", value: "a" }, ...params })
  }
  const one = () => Effect.succeed(["one"])

  it("passes on what was typed, and the other arguments that are text", async () => {
    const echo = (value, others) => Effect.succeed([value, JSON.stringify(others)])
    const { result } = await complete(echo, { context: { arguments: { b: "1", c: 2 } } })
    expect(result.completion).toEqual({ values: ["a", '{"b":"1"}'], total: 2, hasMore: false })
  })

  it.each([
    ["a", "../private", true],
    ["a", "b\\%2e%2E", true],
    ["a", ".", true],
    ["a", ["b", ".."], true],
    ["../", "b", true],
    ["a/..", "b", true],
    [".", "v1..2", false],
    ["a/.", ".env", false]
  ])("keeps dot segments from a template's function: %j beside %j", async (value, dir, climbs) => {
    const { result } = await complete(one, { argument: { name: "id", value }, context: { arguments: { dir } } })
    expect(result.completion.values).toEqual(climbs && ref.type === "ref/resource" ? [] : ["one"])
  })

  it.each([100, 101])("sends 100 of %i values", async (total) => {
    const all = Array.from({ length: total }, (_, index) => `${index}`)
    const { result } = await complete(() => Effect.succeed(all))
    expect(result.completion).toEqual({ values: all.slice(0, 100), total, hasMore: total > 100 })
  })

  it.each(["other", "constructor", "__proto__"])("has no values for the argument %s", async (name) => {
    expect((await complete(one, { argument: { name, value: "" } })).result.completion.values).toEqual([])
  })

  it.each([{ ref: null }, { ref: { ...ref, type: "x" } }, { argument: null }, { argument: { name: "id", value: 1 } }])(
    "refuses %j",
    async (params) => expect((await complete(one, params)).error.code).toBe(-32602)
  )

  it("does not know a hidden item", async () => {
    const { error } = await complete(one, {}, { visible: Effect.succeed(false) })
    expect(error).toEqual({ code: -32602, message: expect.stringMatching(/^Unknown/) })
  })

  it.each([
    ["a failure", Effect.fail(new Error("hunter2")), /^Internal error \(reference \w+\)$/],
    ["an ask", Ask.roots("roots"), /^Internal error/],
    ["too much", Effect.succeed(["x".repeat(262_144)]), /maxOutputBytes/]
  ])("answers %s with an error of its own", async (_, effect, message) => {
    expect((await complete(() => effect)).error).toEqual({ code: -32603, message: expect.stringMatching(message) })
  })

  it("is not offered when nothing completes", async () => {
    const peer = await open(revision, { items: [make({})] })
    expect(peer.offers.completions).toBeUndefined()
    expect((await peer.request("completion/complete", { ref })).error.code).toBe(-32601)
  })
})
