/** sluice-mcp as several callers share it, with default limits. */
import * as Cli from "sluice-mcp/Cli"
import { caller, sharedTools } from "./shared-tools.ts"

Cli.run({ name: "shared", items: sharedTools, caller })
