/** A gateway to one server goes by that server's name, so that a host shows what its user knows. */
import { frameOverheadBytes, maxIdentityBytes } from "../../base/bounds.ts"
import { encode, type JsonObject } from "../../base/json.ts"
import type { ServerCore } from "../../server/core.ts"
import { tidied } from "./definitions.ts"

/** `info` is what the upstream says of itself. What the server's own options say stays, and what would not fit is left out. */
export const speakFor = ({ identity, config, options }: ServerCore, info: JsonObject): void => {
  const { name, version, ...given } = tidied(info)
  if (typeof name !== "string" || name === "" || typeof version !== "string") return
  if (encode({ name, version }).bytes > maxIdentityBytes) return
  const more = (["title", "description", "websiteUrl", "icons"] as const).map((key) => [
    key,
    options[key] ?? given[key]
  ])
  // The upstream's instructions need room too.
  const room = (config.limits.maxMessageBytes - frameOverheadBytes - encode(config.instructions ?? "").bytes) / 2
  Object.assign(identity, { name, version }, encode(more).bytes <= room ? Object.fromEntries(more) : {})
}
