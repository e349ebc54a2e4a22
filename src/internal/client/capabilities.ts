/** The capabilities by which a client says which questions it can answer. */
import type { JsonObject } from "../base/json.ts"
import type { Abilities } from "../protocol/peer.ts"

const when = (able: boolean, settings: JsonObject = {}): JsonObject | undefined => (able ? settings : undefined)

export const capabilitiesFor = ({ form, url, model, modelTools, roots }: Abilities): JsonObject => ({
  elicitation: when(form || url, { form: when(form), url: when(url) }),
  sampling: when(model, { tools: when(modelTools) }),
  roots: when(roots)
})
