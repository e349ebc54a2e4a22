/** The server that the conformance suite drives. The suite fixes its names, and it uses nothing but the public API. */
import * as Cli from "sluice-mcp/Cli"
import { asking } from "./everything/asking.ts"
import { prompts } from "./everything/prompts.ts"
import { resources } from "./everything/resources.ts"
import { tools } from "./everything/tools.ts"

Cli.run({
  name: "everything",
  version: "1.0.0",
  listChanged: true,
  logging: true,
  items: [...tools, ...asking, ...resources, ...prompts]
})
