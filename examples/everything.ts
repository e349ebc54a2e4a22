/** The server that the conformance suite drives. The suite fixes its names, and it uses nothing but the public API. */
import * as Cli from "sluice-mcp/Cli"
import * as Skill from "sluice-mcp/Skill"
import * as Task from "sluice-mcp/Task"
import { asking } from "./everything/asking.ts"
import { prompts } from "./everything/prompts.ts"
import { resources } from "./everything/resources.ts"
import { tasks } from "./everything/tasks.ts"
import { tools } from "./everything/tools.ts"

// The folder is found from the root of the package, since this program also runs from `build/`.
const skills = Skill.directory(new URL("examples/everything/skills", import.meta.resolve("sluice-mcp/package.json")))

Cli.run(
  {
    name: "everything",
    version: "1.0.0",
    listChanged: true,
    logging: true,
    items: [...tools, ...asking, ...tasks, ...resources, ...prompts, skills]
  },
  Task.layer({ url: "memory:" })
)
