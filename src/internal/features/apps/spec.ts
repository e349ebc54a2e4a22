/** What the specification of apps fixes, for a server's own pages and for those that pass through a gateway. */
import { type JsonObject, objectOrEmpty } from "../../base/json.ts"
import type { ClientInfo } from "../../protocol/peer.ts"
import { has } from "../../protocol/revision.ts"

export const extensionId = "io.modelcontextprotocol/ui"

export const mimeType = "text/html;profile=mcp-app"

export const isPageUri = (uri: unknown): uri is string => typeof uri === "string" && uri.startsWith("ui://")

/** Whether a tool with this `_meta` is kept from the model. */
export const isAppOnly = (_meta: unknown): boolean => {
  const { visibility } = objectOrEmpty(objectOrEmpty(_meta).ui)
  return Array.isArray(visibility) && !visibility.includes("model")
}

/**
 * Whether a host shows pages. One whose handshake is forgotten is taken to, or no page could call its tools. A revision
 * without `_meta` on tools cannot say that a tool is not for the model.
 */
export const hasApps = ({ revision, extensions, forgotten }: ClientInfo): boolean => {
  if (!has(revision, "itemMeta")) return false
  const settings = extensions?.[extensionId]
  if (settings === undefined) return forgotten === true
  const { mimeTypes } = JSON.parse(settings) as JsonObject
  return !Array.isArray(mimeTypes) || mimeTypes.includes(mimeType)
}
