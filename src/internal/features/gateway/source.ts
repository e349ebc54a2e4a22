/** A mount, as an item of a server. */
import * as Effect from "effect/Effect"
import { InvalidConfig } from "../../../Errors.ts"
import * as Tool from "../../../Tool.ts"
import type { Source } from "../../server/catalog/source.ts"
import type { Spawn } from "../../client/target.ts"
import { skillMethods } from "../skills/methods.ts"
import { Mount } from "./mount.ts"
import { extension, mountsOf } from "./mounts.ts"
import { pageBytesFor } from "./pages.ts"
import { type FromCommand, type Options, settingsOf } from "./settings.ts"
import { owner, type Target } from "./target.ts"

/** Gives nothing on a runtime without Node's modules. */
const loadSpawn = Effect.promise(async (): Promise<Spawn | undefined> => (await import("#node-child")).spawn)

export const sourceOf = <R>(target: Target, options: Options<R>, command?: FromCommand): Source<R> => ({
  _tag: "Source",
  name: owner,
  offers: ["tools", "resources", "prompts", "completions"],
  changes: true,
  limits: options?.limits,
  room: pageBytesFor(options?.limits),
  extensions: [extension, skillMethods],
  open: Effect.fnUntraced(function* (place) {
    const mounts = mountsOf(place.catalog)
    const settings = yield* settingsOf(target, options, mounts.core.hasOneClient, command)
    // A mistake in the policy stops the server's start, and is not found later as an upstream that has no tools.
    const sample = Tool.make(owner, { ...settings.policy, handler: () => Effect.succeed("") })
    yield* place.catalog.compile({ ...sample, foreign: {} })
    const isCommand = "command" in target
    const spawn = isCommand ? yield* loadSpawn : undefined
    if (isCommand && spawn === undefined) {
      return yield* new InvalidConfig({ field: `${owner}.command`, problem: "needs Node's modules; give a url here" })
    }
    yield* new Mount(settings, place).open(spawn)
    return mounts
  })
})
