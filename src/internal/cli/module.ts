/** A module that exports a server's options. */
import { existsSync } from "node:fs"
import { pathToFileURL } from "node:url"
import * as Layer from "effect/Layer"
import { isObject, type JsonObject } from "../base/json.ts"
import { logRejections, type ProgramOptions, rejectOnce } from "./program.ts"
import { claimStdout } from "../transport/stdio/stdio.ts"

export interface ServerModule {
  readonly options: ProgramOptions
  readonly services: Layer.Layer<never, unknown> | undefined
}

/** `query` is added to the module's URL. */
export const loadModule = async (path: string, query = ""): Promise<ServerModule> => {
  if (!existsSync(path)) throw new Error("there is no such file")
  logRejections()
  // What the module prints as it loads must stay off the protocol's stream too.
  const stdout = claimStdout()
  const loading = import(`${pathToFileURL(path).href}${query}`) as Promise<JsonObject>
  const { default: options, services } = await loading.catch(rejectOnce).finally(() => stdout.release())
  if (!isObject(options) || Layer.isLayer(options) || !("items" in options || "name" in options) || "_tag" in options) {
    throw new Error("its default export must be server options, such as { name, items }")
  }
  if (services !== undefined && !Layer.isLayer(services)) throw new Error("its `services` export must be a Layer")
  return { options, services: services as ServerModule["services"] }
}
