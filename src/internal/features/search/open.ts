/** Opens tool search for one server. */
import type { Hooks, ServerCore } from "../../server/core.ts"
import { warmUp } from "./rank.ts"
import { routing } from "./routing.ts"
import { callToolName } from "./spec.ts"
import { callTool, isSearchable, searchTools, toolsFor } from "./tools.ts"

export const hooksFor = (core: ServerCore): Hooks => {
  core.catalog.allowLong("tools")
  let isWarm = false
  const hooks: Hooks = {
    items: [searchTools(core, () => hooks.listing), callTool],
    carrier: callToolName,
    route: routing(core),
    listing: (listing, entry, port) => {
      const isTool = "mirrors" in entry
      if (!isTool) return listing
      // A host lists tools well before its model searches, so the first search need not be the one to read them all.
      if (!isWarm) warmUp(toolsFor(core, port))
      isWarm = true
      return isSearchable(core, entry) ? undefined : listing
    }
  }
  return hooks
}
