import * as Effect from "effect/Effect"
import * as Schema from "effect/Schema"
import { describe, expect, it } from "vitest"
import { z } from "zod"
import * as Content from "../src/Content.ts"
import * as Prompt from "../src/Prompt.ts"
import { eras, open } from "./support/peer.ts"

const echoing = (input?, more = {}) =>
  Prompt.make("p", { input, handler: (args) => Effect.succeed(JSON.stringify(args)), ...more })

const schemas = {
  "Effect Schema": Schema.Struct({
    topic: Schema.String.annotate({ description: "What about" }),
    count: Schema.Int,
    brief: Schema.optional(Schema.Boolean),
    tone: Schema.optional(Schema.Literals(["dry", "warm"]))
  }),
  zod: z.object({
    topic: z.string().describe("What about"),
    count: z.int(),
    brief: z.boolean().optional(),
    tone: z.enum(["dry", "warm"]).optional()
  }),
  "JSON Schema": {
    type: "object",
    properties: {
      topic: { type: "string", description: "What about" },
      count: { type: "integer" },
      brief: { type: "boolean" },
      tone: { type: "string", enum: ["dry", "warm"] }
    },
    required: ["topic", "count"]
  }
}

describe.each(eras)("prompts in %s", (revision) => {
  const get = async (prompt, args?, options = {}) =>
    (await open(revision, { items: [prompt], ...options })).request("prompts/get", { name: "p", arguments: args })

  describe.each(Object.entries(schemas))("with %s", (_, input) => {
    it("lists the arguments", async () => {
      const peer = await open(revision, { items: [echoing(input)] })
      expect(peer.offers).toEqual({ prompts: {} })
      expect((await peer.request("prompts/list")).result.prompts[0].arguments).toEqual([
        { name: "topic", description: "What about", required: true },
        { name: "count", required: true },
        { name: "brief", required: false },
        { name: "tone", required: false }
      ])
    })

    it.each([
      [
        { topic: "3", count: "3", brief: "true" },
        { topic: "3", count: 3, brief: true }
      ],
      [
        { topic: "", count: 1, brief: "", tone: "" },
        { topic: "", count: 1 }
      ]
    ])("reads %j", async (sent, decoded) => {
      expect(JSON.parse((await get(echoing(input), sent)).result.messages[0].content.text)).toEqual(decoded)
    })

    it.each([{ topic: "a" }, { topic: "a", count: "" }, { topic: "a", count: "hunter2" }])(
      "refuses %j by the name of the argument",
      async (sent) => {
        const { error } = await get(echoing(input), sent)
        expect(error).toEqual({ code: -32602, message: expect.stringContaining("count") })
        expect(error.message).not.toContain("hunter2")
      }
    )
  })

  it.each([undefined, null, {}])("takes %j for no arguments", async (args) => {
    expect((await get(echoing(), args)).result.messages[0].content.text).toBe("{}")
  })

  it("gives a bare string or block to the user, and keeps a role", async () => {
    const handler = () => Effect.succeed(["a", Content.text("b"), { role: "assistant", content: "c" }])
    expect((await get(echoing(undefined, { description: "d", handler }))).result).toMatchObject({
      description: "d",
      messages: [
        { role: "user", content: { type: "text", text: "a" } },
        { role: "user", content: { type: "text", text: "b" } },
        { role: "assistant", content: { type: "text", text: "c" } }
      ]
    })
  })

  it("answers for a hidden prompt as for one that is not there", async () => {
    const hidden = await get(echoing(schemas.zod, { visible: Effect.succeed(false) }))
    const absent = await get(Prompt.make("other", { handler: () => Effect.succeed("") }))
    expect(hidden.error).toEqual({ code: -32602, message: 'Unknown prompt: "p"' })
    expect(absent.error).toEqual(hidden.error)
  })

  it.each([Effect.fail(new Error("hunter2")), Effect.succeed({ role: "user", content: { password: "hunter2" } })])(
    "keeps a failure, and data that is no block, private",
    async (effect) => {
      const { error } = await get(echoing(undefined, { handler: () => effect }))
      expect(error).toEqual({ code: -32603, message: expect.stringMatching(/^Internal error \(reference \w+\)$/) })
    }
  )

  it("holds the arguments and the result to their bounds", async () => {
    const args = (bytes) => ({ a: "x".repeat(bytes - '{"a":""}'.length) })
    const limits = { maxInputBytes: 500 }
    expect((await get(echoing(), args(500), { limits })).result.messages).toHaveLength(1)
    expect((await get(echoing(), args(501), { limits })).error.message).toContain("maxInputBytes")
    const { error } = await get(echoing(), args(500), { limits: { maxOutputBytes: 500 } })
    expect(error.message).toContain("maxOutputBytes")
  })
})
