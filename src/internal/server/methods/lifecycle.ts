/** `initialize`, `server/discover` and `logging/setLevel`. */
import * as Effect from "effect/Effect"
import * as Option from "effect/Option"
import { frameOverheadBytes } from "../../base/bounds.ts"
import { encode, type JsonObject } from "../../base/json.ts"
import type { RequestContext } from "../../dispatch/contract.ts"
import { invalidParams } from "../../dispatch/failure.ts"
import { emptyResult, resultOf, uncached } from "../../protocol/messages.ts"
import { isLogLevel, logLevels } from "../../protocol/peer.ts"
import { has, metaKeys, newest, type Revision, revisions } from "../../protocol/revision.ts"
import { RequestPort } from "../call/request.ts"
import { isListed } from "../catalog/access.ts"
import type { Instructions } from "../catalog/source.ts"
import type { Run, ServerCore } from "../core.ts"
import { declaredIn } from "../extensions.ts"
import { within } from "../invoke.ts"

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

/** A failure of `access` must not cost the handshake. It shows when the client asks for a list. */
const concernsCaller = (core: ServerCore, context: RequestContext, { entries }: Instructions): Effect.Effect<boolean> =>
  within(new RequestPort(core, context, ""), () => Effect.findFirst(entries(), isListed)).pipe(
    Effect.matchCause({ onSuccess: Option.isSome, onFailure: () => false })
  )

/** The server's own instructions, and then those of its sources that fit the handshake's frame. */
const instructionsOf = (core: ServerCore, context: RequestContext): Effect.Effect<string | undefined> => {
  const { catalog, config, identity, options } = core
  const { title, description, websiteUrl, icons } = identity
  const room = config.limits.maxMessageBytes - frameOverheadBytes
  const add = (text: string | undefined, more: Instructions): string | undefined => {
    const joined = text ? `${text}\n\n${more.text}` : more.text
    return encode({ instructions: joined, title, description, websiteUrl, icons }).bytes <= room ? joined : text
  }
  const all = catalog.hooks.flatMap((hooks) => hooks.instructions?.(context) ?? [])
  const shown =
    options.access === undefined
      ? Effect.succeed(all)
      : Effect.filter(all, (each) => concernsCaller(core, context, each))
  return Effect.mapEager(shown, (texts) => texts.reduce(add, config.instructions))
}

export const initialize = (core: ServerCore, context: RequestContext): Run => {
  const { revision } = context.request.peer
  const { session, sessionId } = context.sender
  return Effect.mapEager(instructionsOf(core, context), (instructions) =>
    resultOf({
      protocolVersion: revision,
      capabilities: capabilitiesFor(core, revision, session !== undefined || sessionId !== undefined),
      serverInfo: serverInfoFor(core, revision),
      instructions
    })
  )
}

export const discover = (core: ServerCore, context: RequestContext): Run =>
  Effect.mapEager(instructionsOf(core, context), (instructions) => ({
    ...resultOf({
      supportedVersions: revisions,
      capabilities: capabilitiesFor(core, newest),
      instructions,
      _meta: { [metaKeys.server]: serverInfoFor(core, newest) }
    }),
    freshness: uncached
  }))

export const setLevel = (_: ServerCore, { request, sender }: RequestContext): Run => {
  const { level } = request.params
  if (!isLogLevel(level)) return invalidParams(`"level" must be one of ${logLevels.join(", ")}`)
  return Effect.as(sender.session?.setLogLevel(level) ?? Effect.void, emptyResult)
}
