/** What handlers get, and what they must give. */
import * as Effect from "effect/Effect"
import * as Schema from "effect/Schema"
import { Ask, Content, Prompt, Resource, Tool } from "sluice-mcp"
import * as v from "valibot"
import { z } from "zod"
import { is } from "./support.ts"

const text = Effect.succeed("")
const Count = Schema.Struct({ count: Schema.Int })

Tool.make("t", {
  input: Schema.Struct({ at: Schema.DateFromString }),
  handler: (input) => (is<{ readonly at: Date }>()(input), text)
})
Tool.make("t", {
  input: z.object({ size: z.number().default(1), tag: z.string().transform((tag) => [tag]) }),
  handler: (input) => (is<{ size: number; tag: Array<string> }>()(input), text)
})
Tool.make("t", { input: { type: "object" }, handler: (input) => (is<unknown>()(input.anything), text) })
// @ts-expect-error: a Standard Schema must also give JSON Schema
Tool.make("t", { input: v.object({}), handler: () => text })

Tool.make("t", { output: Count, handler: () => Effect.succeed({ count: 1 }) })
Tool.make("t", {
  output: Count,
  handler: () => Effect.succeed(Tool.result({ content: "one", structuredContent: { count: 1 } }))
})
Tool.make("t", { output: Count, handler: () => Effect.succeed(Tool.result({ content: "no", isError: true })) })
Tool.make("t", { output: z.object({ state: z.enum(["on", "off"]) }), handler: () => Effect.succeed({ state: "on" }) })
Tool.make("t", {
  output: Schema.Struct({ state: Schema.Literal("on") }),
  handler: () => Effect.succeed({ state: "on" })
})
Tool.make("t", {
  output: Schema.Struct({ tags: Schema.mutable(Schema.Array(Schema.String)) }),
  handler: () => Effect.succeed(Tool.result({ structuredContent: { tags: ["a"] } }))
})
Tool.make("t", {
  output: z.object({ tags: z.array(z.string()) }),
  handler: () => Effect.succeed(Tool.result({ structuredContent: { tags: ["a"] } }))
})
Tool.make("t", {
  output: Schema.Array(Schema.Struct({ state: Schema.Literal("on") })),
  handler: Effect.fnUntraced(function* () {
    return [{ state: "on", note: yield* text }]
  })
})
Tool.make("t", {
  output: z.object({ state: z.literal("on"), tags: z.array(z.enum(["a", "b"])) }),
  handler: () => Effect.succeed(Tool.result({ structuredContent: { state: "on", tags: ["a"] } }))
})
// @ts-expect-error: the wrong type
Tool.make("t", { output: Count, handler: () => Effect.succeed({ count: "1" }) })
// @ts-expect-error: a missing field
Tool.make("t", { output: z.object({ count: z.number() }), handler: () => Effect.succeed({}) })
// @ts-expect-error: text, where there is an output
Tool.make("t", { output: Count, handler: () => text })
// @ts-expect-error: a result without its structured content
Tool.make("t", { output: Count, handler: () => Effect.succeed(Tool.result({ content: "one" })) })
// @ts-expect-error: a result with the wrong structured content
Tool.make("t", { output: Count, handler: () => Effect.succeed(Tool.result({ structuredContent: { count: "1" } })) })

Tool.make("t", { handler: () => Effect.succeed(["a", Content.text("b")]) })
// @ts-expect-error: data, where there is no output
Tool.make("t", { handler: () => Effect.succeed({ count: 1 }) })
// @ts-expect-error: a block that is not from Content
Tool.make("t", { handler: () => Effect.succeed({ type: "text", text: "" }) })

type Variables = {
  readonly id: string
  readonly path: string
  readonly page?: string
  readonly tags?: ReadonlyArray<string>
}
Resource.template("a://{id}/{+path}{?page,tags*}", {
  name: "a",
  handler: (variables) => (is<Variables>()(variables), text)
})
// @ts-expect-error: no such variable
Resource.template("a://{id}", { name: "a", handler: ({ name }) => Effect.succeed(String(name)) })
// @ts-expect-error: no such variable
Resource.template("a://{id}", { name: "a", complete: { name: () => Effect.succeed([]) }, handler: () => text })

Prompt.make("p", { input: z.object({ topic: z.string() }), handler: ({ topic }) => (is<string>()(topic), text) })
// @ts-expect-error: no such argument
Prompt.make("p", { input: Count, complete: { other: () => Effect.succeed([]) }, handler: () => text })

void Effect.map(Ask.form("k", { message: "", schema: Count }), (answer) => is<{ readonly count: number }>()(answer))
