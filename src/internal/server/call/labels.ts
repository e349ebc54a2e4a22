/** Before 2026-07-28, a question names neither its key nor the request that it is for. The test client needs both. */
import * as Context from "effect/Context"
import type { JsonObject } from "../../base/json.ts"
import type { RequestContext } from "../../dispatch/contract.ts"

/** Set by `Testing` on its own connection, so that no other client is sent a label. */
export const LabelAsks: Context.Reference<boolean> = Context.Reference("sluice-mcp/LabelAsks", {
  defaultValue: () => false
})

export const labelKey = "sluice-mcp/ask"

export interface Label {
  readonly key: string
  /** The id of the request, as JSON text. */
  readonly request: string
}

/** The params of a question, with a label if the connection wants one. */
export const labelled = ({ request, sender }: RequestContext, key: string, params: JsonObject): JsonObject =>
  Context.get(sender.services, LabelAsks)
    ? { ...params, _meta: { [labelKey]: { key, request: request.id } satisfies Label } }
    : params
