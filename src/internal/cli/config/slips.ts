/** A role's `deny` or `confirm` that names a server, and none of its tools, is a slip that leaves a tool open. */
import * as Effect from "effect/Effect"
import * as Layer from "effect/Layer"
import { Server } from "../../../Server.ts"
import { warn } from "../../base/options.ts"
import { mountsOf } from "../../features/gateway/mounts.ts"
import type { Catalog } from "../../server/catalog/catalog.ts"
import { anyOf, nameOf, startOf } from "../../features/roles/roles.ts"
import type { Config } from "./read.ts"

const checkMillis = 1000

/** The own names of each server that has listed its items, by the name of the server. */
const namesIn = (
  catalog: Catalog,
  { apis }: Config
): Array<readonly [server: string, names: ReadonlyArray<string>]> => {
  const tools = [...catalog.collections.tools.values()]
  return [
    ...[...(mountsOf(catalog)?.all ?? [])].flatMap(({ settings, usualShelf }) =>
      usualShelf?.definitions.tools.length ? [[settings.name, usualShelf.listed.names] as const] : []
    ),
    ...apis.map(({ field, options: { prefix = "" } }) => {
      const served = tools.filter(({ upstream }) => upstream === field.key)
      return [field.key, served.map(({ key }) => key.slice(key.indexOf(prefix) + prefix.length))] as const
    })
  ]
}

/** One that begins with `*` may be a precaution, and is not looked at. */
export const slipsIn = (catalog: Catalog, config: Config): Array<string> => {
  const patterns = config.document.root
    .get("roles")
    .members()
    .flatMap((role) => [...role.get("deny").elements(), ...role.get("confirm").elements()])
  return namesIn(catalog, config).flatMap(([upstream, own]) => {
    const isForIt = anyOf([`${startOf(upstream)}*`])
    const meant = patterns.filter((pattern) => isForIt(nameOf({ upstream: undefined, name: pattern.text() })))
    const names = meant.length === 0 ? [] : ["", ...own].map((ownName) => nameOf({ upstream, ownName, name: "" }))
    return meant
      .filter((pattern) => !names.some(anyOf([pattern.text()])))
      .map((pattern) => pattern.says(`matches nothing that ${upstream} has, and so has no effect`))
  })
}

/** Warns once of each. The lists of servers come at any time, so it looks again whenever they or the file have changed. */
export const watchForSlips = (current: () => Config): Layer.Layer<never, never, Server> =>
  Layer.effectDiscard(
    Effect.gen(function* () {
      const { catalog } = (yield* Server).core
      const seen = new WeakSet<object>()
      let said: ReadonlyArray<string> = []
      const look = Effect.suspend(() => {
        const config = current()
        const sources = [config, ...[...(mountsOf(catalog)?.all ?? [])].flatMap(({ usualShelf }) => usualShelf ?? [])]
        if (sources.every((source) => seen.has(source))) return Effect.void
        for (const source of sources) seen.add(source)
        const before = said
        said = slipsIn(catalog, config)
        return Effect.forEach(
          said.filter((slip) => !before.includes(slip)),
          warn,
          { discard: true }
        )
      })
      yield* Effect.forkScoped(Effect.forever(Effect.delay(look, checkMillis)))
    })
  )
