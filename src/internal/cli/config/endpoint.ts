/** `proxy --config`: serves a config file. */
import * as Layer from "effect/Layer"
import type { InvalidConfig } from "../../../Errors.ts"
import type { Server } from "../../../Server.ts"
import type { ForAll } from "../mounting.ts"
import { Files } from "../reload.ts"
import type { Serving } from "../serving.ts"
import { Document } from "./document.ts"
import { itemMaker } from "./items.ts"
import { checkMachine } from "./machine.ts"
import { type Config, configIn } from "./read.ts"
import { watchForSlips } from "./slips.ts"
import { Versions } from "./versions.ts"

const checkAgainstFlags = ({ document: { root } }: Config, { isStdio, access }: Serving): void => {
  const [auth, roles] = [root.get("auth"), root.get("roles")]
  const first = [auth, roles].find(({ present }) => present)
  if (first !== undefined && isStdio) throw new Error(first.says("needs -t http, since a client on stdio has no name"))
  if (auth.present && access.givenBy !== undefined)
    throw new Error(auth.says(`cannot go with ${access.givenBy}; remove one`))
  if (first === roles && !access.identifies) throw new Error(roles.says("needs auth, which says who is calling"))
}

const adminOf = async ({ own, document }: Config): Promise<Layer.Layer<never, InvalidConfig, Server>> => {
  if (own?.admin === undefined) return Layer.empty
  const { layer } = await import("../../../Admin.ts")
  return Layer.catch(layer(own.admin), (error) => Layer.effectDiscard(document.root.get("admin").blamed(error)))
}

/** `say` is given each warning about the file. */
export const serveFile = async (
  file: string,
  serving: Serving,
  forAll: ForAll,
  say: (warning: string) => void
): Promise<void> => {
  const [files, { urls }] = [new Files(), serving]
  const config = configIn(new Document(files.note(file)), process.env, urls)
  const { own, pins, warnings } = config
  if (own !== undefined) checkAgainstFlags(config, serving)
  await checkMachine(config)
  for (const warning of warnings) say(warning)
  const itemsOf = itemMaker(
    {
      ...forAll,
      options: { ...forAll.options, limits: serving.itemLimits(own?.limits), pins }
    },
    files
  )
  const versions = new Versions(config, await itemsOf(config), { files, urls, itemsOf })
  // A host that starts the proxy may end it with SIGHUP, as its terminal does.
  const isDeaf = serving.isStdio && own === undefined
  serving.start(
    [...versions.items.values()],
    {
      ...own?.server,
      limits: own?.limits,
      logging: true,
      listChanged: true,
      auth: own?.auth?.(versions.keys.table),
      access: versions.decide && ((call, item) => versions.decide!(call, item))
    },
    {
      services: own?.redis && (await import("../../../Redis.ts")).layer(own.redis),
      beside: Layer.merge(await adminOf(config), own?.roles ? watchForSlips(() => versions.config) : Layer.empty),
      reloadables:
        config.document.syntax === "TOML"
          ? []
          : [{ name: file, files, isDeaf, reload: (isAsked) => versions.reload(isAsked) }]
    }
  )
}
