/** Each kind of result, what a tool can send while it runs, schemas, and changes to the lists. */
import * as Effect from "effect/Effect"
import * as Schema from "effect/Schema"
import * as Call from "sluice-mcp/Call"
import * as Content from "sluice-mcp/Content"
import { ToolError } from "sluice-mcp/Errors"
import * as Prompt from "sluice-mcp/Prompt"
import { type Item, Registry } from "sluice-mcp/Registry"
import * as Tool from "sluice-mcp/Tool"
import { pixel, silence } from "./media.ts"

const returning = (name: string, description: string, blocks: Tool.Blocks) =>
  Tool.make(name, { description, handler: () => Effect.succeed(blocks) })

const note = Content.resource({ uri: "test://embedded-resource", mimeType: "text/plain", text: "An embedded note" })

const results = [
  returning("test_simple_text", "Return text", "Some text"),
  returning("test_image_content", "Return an image", Content.image(pixel)),
  returning("test_audio_content", "Return a sound", Content.audio(silence)),
  returning("test_embedded_resource", "Return a resource", note),
  returning("test_multiple_content_types", "Return three kinds of block", ["Some text", Content.image(pixel), note]),
  Tool.make("test_error_handling", {
    description: "Fail with a text for the model",
    handler: () => Effect.fail(new ToolError({ message: "This tool always fails" }))
  })
]

const logging = ["test_tool_with_logging", "test_logging_tool"].map((name) =>
  Tool.make(name, {
    description: "Log three steps",
    handler: Effect.fnUntraced(function* () {
      for (const step of ["Started", "Working", "Finished"]) {
        yield* Call.log("info", step)
        yield* Effect.sleep("50 millis")
      }
      return "Logged three steps"
    })
  })
)

const progress = Tool.make("test_tool_with_progress", {
  description: "Report progress three times",
  handler: Effect.fnUntraced(function* () {
    for (const percent of [0, 50, 100]) {
      yield* Call.progress(percent, { total: 100 })
      yield* Effect.sleep("50 millis")
    }
    return "Reached 100"
  })
})

const text = { type: "string" }

const rawSchema = Tool.make("json_schema_2020_12_tool", {
  description: "Take a contact, described by raw JSON Schema that is published as it is given",
  input: {
    $schema: "https://json-schema.org/draft/2020-12/schema",
    type: "object",
    $defs: { address: { $anchor: "addressDef", type: "object", properties: { street: text, city: text } } },
    properties: {
      name: text,
      address: { $ref: "#/$defs/address" },
      contactMethod: { ...text, enum: ["phone", "email"] },
      phone: text,
      email: text
    },
    allOf: [{ anyOf: [{ required: ["phone"] }, { required: ["email"] }] }],
    if: { properties: { contactMethod: { const: "phone" } }, required: ["contactMethod"] },
    // oxlint-disable-next-line unicorn/no-thenable -- a keyword of JSON Schema
    then: { required: ["phone"] },
    else: { required: ["email"] },
    additionalProperties: false
  },
  handler: (contact) => Effect.succeed(JSON.stringify(contact))
})

const mirrored = Tool.make("test_mirrored_header", {
  description: "Take an argument that HTTP clients repeat in the Mcp-Param-Region header",
  input: Schema.Struct({ region: Schema.String.annotate({ "x-mcp-header": "Region" }) }),
  handler: ({ region }) => Effect.succeed(`Routed to ${region}`)
})

const toggling = (name: string, item: Item) =>
  Tool.make(name, {
    description: `Add ${item.name}, or remove it if it is there`,
    concurrency: 1,
    handler: Effect.fnUntraced(function* () {
      const registry = yield* Registry
      if (yield* registry.remove(item)) return "Removed"
      yield* registry.register(item)
      return "Added"
    })
  })

const changes = [
  toggling("test_trigger_tool_change", returning("passing_tool", "Come and go", "Here for now")),
  toggling(
    "test_trigger_prompt_change",
    Prompt.make("passing_prompt", { description: "Come and go", handler: () => Effect.succeed("Here for now") })
  )
]

export const tools = [...results, ...logging, progress, rawSchema, mirrored, ...changes]
