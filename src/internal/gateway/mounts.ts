/** What all the mounts of one server share. It is opened as an extension that clients are not told of. */
import * as Effect from "effect/Effect"
import { frameOverheadBytes } from "../base/bounds.ts"
import { cut, encode, isObject, type JsonObject } from "../base/json.ts"
import type { Account } from "../cluster/cluster.ts"
import type { Gate } from "../dispatch/gate.ts"
import type { Request } from "../protocol/messages.ts"
import type { Extension, Hooks, ServerCore, Upstreams } from "../server/core.ts"
import { publishRootsChanged, sessionIn, topic } from "./bus.ts"
import { Delays } from "./delays.ts"
import { relayedIds, settingsFor } from "./extensions.ts"
import { Unlisted } from "./pages.ts"

/** One mount, as the server sees it. */
export interface Mounted {
  /** Undefined until its upstream has said. */
  readonly hasResources: boolean | undefined
  readonly instructions: string | undefined
  /** Whether an unknown name may belong to this upstream, which has never started. False for a mount with `visible`. */
  mayOwe(name: string): boolean
  /** What its upstream has declared of the extensions that pass through, by id. */
  readonly extensions: Readonly<Record<string, JsonObject>>
  /** Called when a client asks for a list. */
  listed(method: string): void
  rootsChanged(peer: unknown): void
  sessionEnded(id: string): void
}

export const maxInstructionsLength = 32_768

export class Mounts implements Upstreams {
  readonly core: ServerCore
  readonly all: Set<Mounted> = new Set()
  readonly delays: Delays = new Delays()
  readonly extensionIds: ReadonlyArray<string> = relayedIds

  constructor(core: ServerCore) {
    this.core = core
  }

  /** Whether the server has more to serve than one upstream. */
  get servesOthers(): boolean {
    return this.all.size > 1 || (this.core.options.items?.length ?? 0) > 1
  }

  gateFor(request: Request): Gate | undefined {
    if (request.method.endsWith("/list")) for (const mount of this.all) mount.listed(request.method)
    return this.delays.gateFor(request)
  }

  readyFor(request: Request): Effect.Effect<void> {
    return this.delays.over(request)
  }

  boundOf(): undefined {
    return undefined
  }

  excuseFor(name: string): string {
    return [...this.all].some((mount) => mount.mayOwe(name))
      ? ". An upstream server that may have it is not available"
      : ""
  }

  /** The server's own instructions, and then each upstream's, unless they would not fit the handshake's frame. */
  instructions(): string | undefined {
    const { config, options } = this.core
    const { title, description, websiteUrl, icons } = options
    const room = config.limits.maxMessageBytes - frameOverheadBytes
    let text = config.instructions
    for (const { instructions } of this.all) {
      if (!instructions) continue
      const joined = `${text ? `${text}\n\n` : ""}${cut(instructions, maxInstructionsLength)}`
      if (encode({ instructions: joined, title, description, websiteUrl, icons }).bytes <= room) text = joined
    }
    return text
  }

  /** An upstream's settings are not repeated: they say what it can do, and not what the gateway can. */
  extensions(): ReadonlyArray<readonly [string, JsonObject]> {
    return relayedIds.flatMap((id) => {
      const declared = [...this.all].map((mount) => mount.extensions[id]).filter(isObject)
      return declared.length === 0 ? [] : [[id, settingsFor(id, declared)] as const]
    })
  }

  notified(method: string, peer: unknown, account?: Account): void {
    if (method !== "notifications/roots/list_changed") return
    this.#rootsChanged(peer)
    if (account !== undefined) publishRootsChanged(this.core, String(peer), account)
  }

  hear(message: string): void {
    const session = sessionIn(message)
    if (session !== undefined) this.#rootsChanged(session)
  }

  sessionEnded(id: string): void {
    for (const mount of this.all) mount.sessionEnded(id)
  }

  #rootsChanged(peer: unknown): void {
    for (const mount of this.all) mount.rootsChanged(peer)
  }
}

const opened = new WeakMap<object, Mounts>()

/** The extension of a source is open before the source is. */
export const mountsOf = (catalog: object): Mounts => opened.get(catalog)!

export const extension: Extension = {
  id: "sluice-mcp/gateway",
  revisions: "all",
  open: (core) =>
    Effect.sync(() => {
      const mounts = (core.upstreams = new Mounts(core))
      opened.set(core.catalog, mounts)
      return {
        topics: { [topic]: (message) => mounts.hear(message) },
        listing: (listing, entry) => (Unlisted in entry ? undefined : listing)
      } satisfies Hooks
    })
}
