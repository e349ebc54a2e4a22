/** `initialize`, `server/discover` and `logging/setLevel`. */
import * as Effect from "effect/Effect"
import type { Task } from "../dispatch/contract.ts"
import type { JsonObject } from "../json.ts"
import { emptyResult, type Result, resultOf } from "../protocol/messages.ts"
import { isLogLevel, logLevels } from "../protocol/peer.ts"
import { has, metaKeys, newest, type Revision, revisions } from "../protocol/revision.ts"
import { type Env, invalidParams, type Run } from "./env.ts"
import { uncached } from "./lists.ts"

const capabilitiesFor = ({ catalog, config }: Env, revision: Revision): JsonObject => {
  const changes = config.listChanged ? { listChanged: true } : {}
  return {
    tools: catalog.offers("tools") ? changes : undefined,
    resources: catalog.offers("resources") ? { subscribe: true, ...changes } : undefined,
    prompts: catalog.offers("prompts") ? changes : undefined,
    completions: catalog.completes && has(revision, "completionsCapability") ? {} : undefined,
    logging: config.logging ? {} : undefined
  }
}

const serverInfoFor = ({ config: { name, version }, about }: Env, revision: Revision): JsonObject => {
  const { title, description, websiteUrl, icons } = about
  return {
    name,
    version,
    ...(has(revision, "titles") && { title }),
    ...(has(revision, "icons") && { description, websiteUrl, icons })
  }
}

export const initialize = (env: Env, { request }: Task): Result => {
  const { revision } = request.peer
  return resultOf({
    protocolVersion: revision,
    capabilities: capabilitiesFor(env, revision),
    serverInfo: serverInfoFor(env, revision),
    instructions: env.config.instructions
  })
}

export const discover = (env: Env): Result => ({
  ...resultOf({
    supportedVersions: revisions,
    capabilities: capabilitiesFor(env, newest),
    instructions: env.config.instructions,
    _meta: { [metaKeys.server]: serverInfoFor(env, newest) }
  }),
  freshness: uncached
})

export const setLevel = ({ request, source }: Task): Run => {
  const { level } = request.params
  if (!isLogLevel(level)) return invalidParams(`"level" must be one of ${logLevels.join(", ")}`)
  return Effect.as(source.session?.setLogLevel(level) ?? Effect.void, emptyResult)
}
