/** The policy that a source gives to each of its tools. */
import type { Types } from "../base/options.ts"
import type { Policy } from "../server/catalog/item.ts"

export const policyTypes: Types<Policy> = {
  timeout: "other",
  concurrency: "other",
  rateLimit: "object",
  scopes: "array",
  paging: "boolean or object",
  limits: "object",
  replay: "boolean",
  visible: "Effect or function"
}
