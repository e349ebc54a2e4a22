/** Serves a config file, and takes up the servers, keys and roles of each good save. */
import * as Effect from "effect/Effect"
import * as Layer from "effect/Layer"
import type { InvalidConfig, SetupError } from "../../../Errors.ts"
import { Server } from "../../../Server.ts"
import { canonical, isObject, objectOrEmpty } from "../../base/json.ts"
import { warn } from "../../base/options.ts"
import { Delays } from "../../features/gateway/delays.ts"
import type { Catalog } from "../../server/catalog/catalog.ts"
import type { Source } from "../../server/catalog/source.ts"
import { accessBy, type Decide, strictest } from "../../server/roles.ts"
import { type Key, keysInFile, KeyTable, someKeys } from "../keys.ts"
import type { ForAll } from "../mounting.ts"
import { Files, type Reloadable } from "../reload.ts"
import type { Serving } from "../serving.ts"
import { swap } from "../watch/swap.ts"
import { Document, type Field } from "./document.ts"
import { signOfCut } from "./halfSaved.ts"
import { itemMaker, type Items } from "./items.ts"
import { keysOf } from "./options.ts"
import { type Config, configIn, surroundingsOf } from "./read.ts"
import { watchForSlips } from "./slips.ts"

/** A file that adds or removes one of these is not taken up at all, since the rest of it would be served without that guard. */
const guards = ["auth", "roles", "audit", "pins"]
const readOnce = ["audit", "pins", "admin", "limits", "redis", "stateKeys", "publicUrl", "toolSearch"]
  .map((key) => [key])
  .concat([
    ["auth", "jwt"],
    ["auth", "login"]
  ])

/** How long requests wait while servers are exchanged. */
const pauseMillis = 10_000

const takesKeys = (root: Field): boolean => root.get("auth").get("keys", "keyFile").present

/** Requests wait meanwhile, so that none finds a server missing that is only being replaced. */
const paused = <E>(catalog: Catalog, work: Effect.Effect<void, E>): Effect.Effect<void, E | SetupError> =>
  Effect.suspend(() => {
    const delays = new Delays()
    const hooks = { gateFor: delays.gateFor.bind(delays), readyFor: delays.over.bind(delays) }
    const pause: Source = {
      _tag: "Source",
      name: "reload",
      offers: [],
      changes: false,
      open: () => Effect.succeed(hooks)
    }
    const end = delays.begin(pauseMillis, () => true)
    return Effect.ensuring(
      Effect.andThen(catalog.add(pause), work),
      Effect.andThen(Effect.ignore(catalog.registry.remove(pause)), Effect.sync(end))
    )
  })

/** The keys that a file still gives, which can be read although the rest of it cannot. */
const keysLeftIn = (document: Document): ReadonlyArray<Key> | undefined => {
  const auth = document.intact("auth")
  if (!isObject(auth?.value) || !("keys" in auth.value) || !isObject(auth.value.keys ?? {})) return undefined
  const around = surroundingsOf(document.file, process.env)
  return auth
    .get("keys")
    .members()
    .flatMap((caller) => {
      try {
        return keysOf(caller, around)
      } catch {
        return []
      }
    })
}

/** Checks the keys of a config and of its key file, and gives the function that puts them in the table. */
export const prepareKeys = (table: KeyTable, { own }: Config, files?: Files): (() => void) =>
  table.prepare({
    inline: own?.keys ?? [],
    ...(files && { file: own?.keyFile === undefined ? [] : keysInFile(files.note(own.keyFile)) })
  })

/** A key's caller could otherwise have the sessions, the tasks or the roles of another. */
export const tableFor = ({ document: { root }, own }: Config): KeyTable =>
  new KeyTable(({ caller }) => {
    if (caller === undefined) return "names no caller; write CALLER=KEY"
    const hasLogin = own !== undefined && root.get("auth").get("login").present
    return hasLogin && /[@:]/.test(caller) ? "stands beside a login, so its caller must have no @ or :" : undefined
  })

class Endpoint {
  config: Config
  items: Items
  decide: Decide | undefined
  readonly keys: KeyTable
  readonly files: Files
  readonly keyFiles = new Files()
  readonly #first: Field
  readonly #urls: ReadonlyArray<string>
  readonly #itemsOf: ReturnType<typeof itemMaker>
  /** Whether a version that was not taken up has narrowed access since the last one that was. */
  #isNarrowed = false

  constructor(
    config: Config,
    files: Files,
    urls: ReadonlyArray<string>,
    itemsOf: ReturnType<typeof itemMaker>,
    items: Items
  ) {
    this.config = config
    this.files = files
    this.items = items
    this.keys = tableFor(config)
    this.decide = config.own?.roles && accessBy(config.own.roles)
    this.#first = config.document.root
    this.#urls = urls
    this.#itemsOf = itemsOf
    prepareKeys(this.keys, config, this.keyFiles)()
  }

  reload(isAsked: boolean): Effect.Effect<boolean, unknown, Server> {
    return Effect.gen({ self: this }, function* () {
      const { catalog } = (yield* Server).core
      const last = this.config
      const document = new Document(this.files.note(last.document.file))
      const left = keysLeftIn(document)
      if (left !== undefined && this.keys.narrow("inline", left)) this.#isNarrowed = true
      const next = configIn(document, process.env, this.#urls)
      const guard = guards.find((key) => this.#has(last, key) !== this.#has(next, key))
      if (guard !== undefined)
        throw new Error(`to ${this.#has(last, guard) ? "remove" : "add"} ${guard}, restart the proxy`)
      const decide = next.own?.roles && accessBy(next.own.roles)
      const both = decide && strictest(this.decide!, decide)
      const sign = isAsked ? undefined : signOfCut(last.document, document)
      if (sign !== undefined) {
        // What it takes away from a role is taken away at once, in case it is whole.
        this.#isNarrowed = true
        this.#decideBy(decide && strictest(accessBy(last.own!.roles!), decide), catalog)
        throw new Error(`it may be half-saved, since ${sign}. If it is whole, send SIGHUP, or end it with the line ...`)
      }

      const items = yield* Effect.promise(() => this.#itemsOf(next, this.items))
      const hasOtherFile = next.own?.keyFile !== last.own?.keyFile
      const putKeys = prepareKeys(this.keys, next, hasOtherFile ? this.keyFiles : undefined)
      const notIn = (these: Items, those: Items): Array<Source> =>
        [...these].flatMap(([key, item]) => (those.has(key) ? [] : item))
      const [gone, added] = [notIn(this.items, items), notIn(items, this.items)]
      const isSame = (key: string): boolean => this.#textOf(last, [key]) === this.#textOf(next, [key])
      const hasChanged = gone.length + added.length > 0 || this.#isNarrowed || !["auth", "roles"].every(isSame)
      const takeUp = Effect.sync(() => {
        Object.assign(this, { config: next, items })
        putKeys()
        if (this.#isNarrowed || !isSame("roles")) this.#decideBy(decide, catalog)
        else this.decide = decide
        this.#isNarrowed = false
      })
      if (gone.length + added.length === 0) yield* takeUp
      else {
        const before = this.decide
        const exchange = Effect.suspend(() => {
          this.decide = both
          return swap(catalog, { items: gone, services: undefined }, { items: added, services: undefined })
        })
        const undo = Effect.sync(() => (this.decide = before))
        yield* catalog.reload(
          paused(
            catalog,
            Effect.andThen(
              Effect.onError(exchange, () => undo),
              takeUp
            )
          )
        )
      }
      yield* Effect.forEach(
        next.warnings.filter((each) => !last.warnings.includes(each)),
        warn,
        { discard: true }
      )
      const ignored = this.#needingRestart(next)
      if (ignored.length > 0) yield* warn(`A change to ${ignored.join(" or ")} needs a restart`)
      return hasChanged
    })
  }

  #decideBy(decide: Decide | undefined, catalog: Catalog): void {
    this.decide = decide
    if (decide !== undefined) for (const subscriber of catalog.hub.subscribers) subscriber.review()
  }

  #has({ own, document }: Config, key: string): boolean {
    return own !== undefined && document.root.get(key).present
  }

  #textOf({ own, document }: Config, path: ReadonlyArray<string>): string {
    return own === undefined ? "null" : canonical(document.root.at(path).value ?? null)
  }

  #needingRestart(next: Config): Array<string> {
    if (next.own === undefined) return []
    const changed = readOnce.filter(
      (path) => canonical(this.#first.at(path).value ?? null) !== this.#textOf(next, path)
    )
    const hasFirstKeys = takesKeys(next.document.root) && !takesKeys(this.#first)
    return [...changed.map((path) => path.join(".")), ...(hasFirstKeys ? ["auth"] : [])]
  }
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
  const files = new Files()
  const config = configIn(new Document(files.note(file)), process.env, serving.urls)
  for (const warning of config.warnings) say(warning)
  const { own, document } = config
  if (own !== undefined) {
    const [auth, roles] = [document.root.get("auth"), document.root.get("roles")]
    const needsHttp = [auth, roles].find(({ present }) => present && serving.isStdio)
    if (needsHttp !== undefined) throw new Error(needsHttp.says("needs -t http, since a client on stdio has no name"))
    if (auth.present && serving.access.givenBy !== undefined)
      throw new Error(auth.says(`cannot go with ${serving.access.givenBy}; remove one`))
    if (roles.present && !auth.present && !serving.access.identifies)
      throw new Error(roles.says("needs auth, which says who is calling"))
  }
  const limits = own?.limits ?? {}
  const itemsOf = itemMaker({
    ...forAll,
    options: { ...forAll.options, limits: serving.itemLimits(limits), pins: config.pins }
  })
  const endpoint = new Endpoint(config, files, serving.urls, itemsOf, await itemsOf(config))
  if (own?.auth !== undefined && !objectOrEmpty(document.root.get("auth").value).login && takesKeys(document.root))
    someKeys(document.root.get("auth").place, endpoint.keys.all)

  const reloadables: Array<Reloadable> = [{ name: file, files, reload: (isAsked) => endpoint.reload(isAsked) }]
  if (own?.auth !== undefined) {
    const reload = (isAsked: boolean): boolean => {
      const path = endpoint.config.own?.keyFile
      return path !== undefined && endpoint.keys.reread("file", keysInFile(endpoint.keyFiles.note(path)), !isAsked)
    }
    reloadables.push({
      name: "the key file",
      files: endpoint.keyFiles,
      reload: (isAsked) => Effect.sync(() => reload(isAsked))
    })
  }
  serving.start(
    [...endpoint.items.values()],
    {
      ...own?.server,
      limits,
      logging: true,
      listChanged: true,
      auth: own?.auth?.(endpoint.keys),
      access: endpoint.decide && ((call, item) => endpoint.decide!(call, item))
    },
    {
      services: own?.redis && (await import("../../../Redis.ts")).layer(own.redis),
      beside: Layer.merge(await adminOf(config), own?.roles ? watchForSlips(() => endpoint.config) : Layer.empty),
      reloadables
    }
  )
}
