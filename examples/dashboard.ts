/** What takes the space in the folder that it is started in, as a chart whose bars open their folders. */
import * as Schema from "effect/Schema"
import * as App from "sluice-mcp/App"
import * as Cli from "sluice-mcp/Cli"
import * as Tool from "sluice-mcp/Tool"
import { html } from "./dashboard/page.ts"
import { asText, measure, Usage } from "./dashboard/usage.ts"

const page = App.make("ui://dashboard/disk-usage", { name: "Disk usage", html, prefersBorder: true })

const common = {
  annotations: { readOnlyHint: true, openWorldHint: false },
  input: Schema.Struct({
    path: Schema.optional(Schema.String.annotate({ description: "A folder in the project; by default, all of it" }))
  }),
  output: Usage,
  concurrency: 2
}

/** For the model. The page draws `structuredContent`, and a host without apps shows the text. */
const diskUsage = Tool.make("disk_usage", {
  ...common,
  description: "Show which files and folders take the most space",
  app: page,
  execute: async ({ path = "" }, { signal }) => {
    const usage = await measure(process.cwd(), path, signal)
    return Tool.result({ content: asText(usage), structuredContent: usage })
  }
})

/** For the page alone, so that looking around adds nothing to the conversation. */
const openFolder = Tool.make("open_folder", {
  ...common,
  description: "Measure a folder that the user has clicked",
  app: { page, visibility: ["app"] },
  execute: ({ path = "" }, { signal }) => measure(process.cwd(), path, signal)
})

Cli.run({ name: "dashboard", version: "1.0.0", items: [diskUsage, openFolder] })
