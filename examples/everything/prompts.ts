/** Prompts with arguments, completion, blocks and an ask. */
import * as Effect from "effect/Effect"
import * as Schema from "effect/Schema"
import * as Ask from "sluice-mcp/Ask"
import * as Content from "sluice-mcp/Content"
import * as Prompt from "sluice-mcp/Prompt"
import { pixel } from "./media.ts"

const words = ["parade", "parcel", "pardon", "pebble"]

export const prompts = [
  Prompt.make("test_simple_prompt", {
    description: "One line of text",
    handler: () => Effect.succeed("Say hello")
  }),
  Prompt.make("test_prompt_with_arguments", {
    description: "Compare two words",
    input: Schema.Struct({
      arg1: Schema.String.annotate({ description: "A word" }),
      arg2: Schema.String.annotate({ description: "Another word" })
    }),
    complete: { arg1: (typed) => Effect.succeed(words.filter((word) => word.startsWith(typed))) },
    handler: ({ arg1, arg2 }) => Effect.succeed(`Compare ${arg1} with ${arg2}`)
  }),
  Prompt.make("test_prompt_with_embedded_resource", {
    description: "Summarize a resource",
    input: Schema.Struct({ resourceUri: Schema.String }),
    handler: ({ resourceUri }) =>
      Effect.succeed([
        Content.resource({ uri: resourceUri, mimeType: "text/plain", text: "An embedded note" }),
        "Summarize this"
      ])
  }),
  Prompt.make("test_prompt_with_image", {
    description: "Describe an image",
    handler: () => Effect.succeed([Content.image(pixel), "Describe this"])
  }),
  Prompt.make("test_input_required_result_prompt", {
    description: "Ask the user for a topic first",
    handler: Effect.fnUntraced(function* () {
      const schema = Schema.Struct({ context: Schema.String })
      const { context } = yield* Ask.form("user_context", { message: "On which topic?", schema })
      return `Write about ${context}`
    })
  })
]
