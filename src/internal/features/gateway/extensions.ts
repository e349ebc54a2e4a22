/** The extensions of the protocol that pass through. An upstream's others are not declared, since their methods would be missing. */
import { isObject, type JsonObject, objectOrEmpty } from "../../base/json.ts"
import * as apps from "../apps/spec.ts"
import * as skills from "../skills/spec.ts"

/** By id, the settings with which the gateway, as a client, declares each to every upstream. */
export const relayed: Readonly<Record<string, JsonObject>> = {
  [apps.extensionId]: { mimeTypes: [apps.mimeType] },
  [skills.extensionId]: {}
}

export const relayedIds: ReadonlyArray<string> = Object.keys(relayed)

/** Of the extensions in an upstream's capabilities, those that pass through. */
export const relayedIn = ({ extensions }: JsonObject): Readonly<Record<string, JsonObject>> => {
  const declared = objectOrEmpty(extensions)
  return Object.fromEntries(relayedIds.flatMap((id) => (isObject(declared[id]) ? [[id, declared[id]]] : [])))
}

/** What the gateway declares to its clients, given what upstreams have. It can read directories only if they all can. */
export const settingsFor = (id: string, declared: ReadonlyArray<JsonObject>): JsonObject =>
  id === skills.extensionId && declared.every(({ directoryRead }) => directoryRead === true)
    ? { directoryRead: true }
    : {}
