/** Opens accounts for one server, when they are first needed. */
import * as Effect from "effect/Effect"
import { nodeLoopback } from "#node-loopback"
import { digest } from "../../base/platform.ts"
import { Accounts } from "../../oauth/accounts.ts"
import type { Listening } from "../../oauth/loopback.ts"
import { openVault } from "../../oauth/vault.ts"
import { disconnectListeners } from "../../server/call/accounts.ts"
import type { Extension, Hooks, ServerCore } from "../../server/core.ts"
import { publish } from "../../server/extensions.ts"
import type { Site } from "../../transport/auth/auth.ts"
import { entrances } from "./entrance.ts"
import { localPath, servePage } from "./pages.ts"

export interface Opened {
  readonly accounts: Accounts
  readonly serve: Site["serve"]
  /** For a server on stdio: the URL of its pages, which are served from then on. */
  readonly listen: () => Promise<string>
}

const topic = "accounts"
const opened = new WeakMap<ServerCore, Opened>()

/**
 * The message has a digest of the caller, since it also goes over the bus, and the id of the connection that has ended, if one has.
 * An upstream now lists other items for that caller.
 */
const announce = (core: ServerCore, message: string): void => {
  const [who, ended] = message.split(" ")
  if (ended) for (const listener of disconnectListeners(core)) listener(ended)
  for (const subscriber of core.catalog.hub.subscribers) {
    if (digest(subscriber.caller ?? "") !== who) continue
    for (const list of ["tools", "prompts", "resources"] as const) subscriber.listChanged(list)
  }
}

const extension: Extension = {
  id: "sluice-mcp/accounts",
  revisions: "all",
  open: Effect.fnUntraced(function* (core) {
    const entrance = entrances.get(core)
    const { publicUrl } = entrance?.places ?? {}
    const vault = entrance?.vault ?? (yield* openVault(core, publicUrl && publicUrl.origin + publicUrl.prefix))
    const accounts = new Accounts(vault)
    const onChange = (caller: string, ended = ""): void => {
      const message = `${digest(caller)} ${ended}`
      announce(core, message)
      Effect.runForkWith(core.services)(publish(core, topic, message))
    }
    const serve: Opened["serve"] = (request) => servePage({ core, vault, accounts, entrance, onChange }, request)
    let listening: Promise<Listening> | undefined
    const listen = async (): Promise<string> => {
      listening ??= nodeLoopback!.listen(serve)
      listening.catch(() => (listening = undefined))
      return `${(await listening).root}${localPath}`
    }
    opened.set(core, { accounts, serve, listen })
    yield* Effect.addFinalizer(() =>
      Effect.sync(() => {
        opened.delete(core)
        listening?.then(({ close }) => close()).catch(() => {})
      })
    )
    return { topics: { [topic]: (message) => announce(core, message) } } satisfies Hooks
  })
}

export const accountsIn = (core: ServerCore): Effect.Effect<Opened, unknown> =>
  Effect.suspend(() =>
    opened.has(core)
      ? Effect.succeed(opened.get(core)!)
      : Effect.map(Effect.uninterruptible(core.openExtensions([extension])), () => opened.get(core)!)
  )
