/** `initialize`, `server/discover` and `logging/setLevel`. */
import * as Effect from "effect/Effect"
import { frameOverheadBytes } from "../../base/bounds.ts"
import { encode, type JsonObject } from "../../base/json.ts"
import type { RequestContext } from "../../dispatch/contract.ts"
import { invalidParams } from "../../dispatch/failure.ts"
import { emptyResult, resultOf, uncached } from "../../protocol/messages.ts"
import { isLogLevel, logLevels } from "../../protocol/peer.ts"
import { has, metaKeys, newest, type Revision, revisions } from "../../protocol/revision.ts"
import type { Run, ServerCore } from "../core.ts"
import { declaredIn } from "../extensions.ts"

/** `notifies` is false where the client has no way to hear of a change. */
const capabilitiesFor = (core: ServerCore, revision: Revision, notifies = true): JsonObject => {
  const { catalog, config } = core
  const extensions = [
    ...catalog.hooks.flatMap((hooks) => hooks.extensions?.() ?? []),
    ...declaredIn(core, revision).map(({ id, capability }) => [id, capability] as const)
  ]
  const changes = catalog.changes && notifies ? { listChanged: true } : {}
  return {
    tools: catalog.offers("tools") ? changes : undefined,
    resources: catalog.offers("resources") ? { ...(notifies && { subscribe: true }), ...changes } : undefined,
    prompts: catalog.offers("prompts") ? changes : undefined,
    completions: catalog.offers("completions") && has(revision, "completionsCapability") ? {} : undefined,
    logging: config.logging ? {} : undefined,
    extensions: extensions.length === 0 ? undefined : Object.fromEntries(extensions)
  }
}

const serverInfoFor = ({ identity }: ServerCore, revision: Revision): JsonObject => {
  const { name, version, title, description, websiteUrl, icons } = identity
  return {
    name,
    version,
    ...(has(revision, "titles") && { title }),
    ...(has(revision, "icons") && { description, websiteUrl, icons })
  }
}

/** The server's own instructions, and then those of its sources that fit the handshake's frame. */
const instructionsOf = ({ catalog, config, identity }: ServerCore): string | undefined => {
  const { title, description, websiteUrl, icons } = identity
  const room = config.limits.maxMessageBytes - frameOverheadBytes
  let text = config.instructions
  for (const more of catalog.hooks.flatMap((hooks) => hooks.instructions?.() ?? [])) {
    const joined = text ? `${text}\n\n${more}` : more
    if (encode({ instructions: joined, title, description, websiteUrl, icons }).bytes <= room) text = joined
  }
  return text
}

export const initialize = (core: ServerCore, { request, sender }: RequestContext): Run => {
  const { revision } = request.peer
  return Effect.succeed(
    resultOf({
      protocolVersion: revision,
      capabilities: capabilitiesFor(core, revision, sender.session !== undefined || sender.sessionId !== undefined),
      serverInfo: serverInfoFor(core, revision),
      instructions: instructionsOf(core)
    })
  )
}

export const discover = (core: ServerCore): Run =>
  Effect.succeed({
    ...resultOf({
      supportedVersions: revisions,
      capabilities: capabilitiesFor(core, newest),
      instructions: instructionsOf(core),
      _meta: { [metaKeys.server]: serverInfoFor(core, newest) }
    }),
    freshness: uncached
  })

export const setLevel = (_: ServerCore, { request, sender }: RequestContext): Run => {
  const { level } = request.params
  if (!isLogLevel(level)) return invalidParams(`"level" must be one of ${logLevels.join(", ")}`)
  return Effect.as(sender.session?.setLogLevel(level) ?? Effect.void, emptyResult)
}
