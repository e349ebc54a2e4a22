/** stdio has no callers, but a test's connection in memory may have one. */
import * as Context from "effect/Context"
import type { Credentials } from "./contract.ts"

export const ConnectionCredentials: Context.Reference<Credentials | undefined> = Context.Reference<
  Credentials | undefined
>("sluice-mcp/ConnectionCredentials", { defaultValue: () => undefined })
