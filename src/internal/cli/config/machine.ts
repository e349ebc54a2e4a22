/** What a config file asks of this machine, and the library would only find out as the server starts. */
import { accessSync, constants, existsSync } from "node:fs"
import { dirname } from "node:path"
import * as Effect from "effect/Effect"
import type { Config } from "./read.ts"

export const checkMachine = async ({ own, document: { root } }: Config): Promise<void> => {
  const { audit } = own?.server ?? {}
  if (typeof audit === "string" && audit !== "-")
    root.get("audit").reading(() => accessSync(existsSync(audit) ? audit : dirname(audit), constants.W_OK))
  if (own?.admin === undefined) return
  const { settingsOf } = await import("../../features/admin/listen.ts")
  await Effect.runPromise(Effect.mapError(settingsOf(own.admin), (error) => root.get("admin").blamed(error)))
}
