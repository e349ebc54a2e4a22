/** A pins file, as all the mounts of one server that name it share it. Other processes may write to it too. */
import * as Context from "effect/Context"
import * as Effect from "effect/Effect"
import * as Fiber from "effect/Fiber"
import * as References from "effect/References"
import type * as Scope from "effect/Scope"
import type { InvalidConfig } from "../../../Errors.ts"
import { oneLine } from "../../base/json.ts"
import { messageOf } from "../../base/mistake.ts"
import type { ServerCore } from "../../server/core.ts"
import type { SharedFile } from "../../store/file.ts"
import {
  fingerprintOf,
  type List,
  nameOf,
  type PinKind,
  pinKinds,
  type Pinned,
  pinsIn,
  setList,
  textOfPins,
  textOfWithheld,
  withheldPathOf
} from "./pinFormat.ts"
import { invalid } from "./target.ts"

/** Polling works on every kind of mount, and however the file is replaced. It also paces the writes of what is withheld. */
const pollMillis = 500
/** A write that has failed is tried again after so many polls. */
const retryPolls = 20

/** What is accepted of one list. The definitions themselves are not kept in memory. */
export interface Accepted {
  readonly fingerprints: ReadonlySet<string>
  readonly names: ReadonlySet<string>
}

/** One mount. */
export interface Follower {
  readonly name: string
  /** Whether it ever writes. */
  readonly records: boolean
  /** Runs when what is accepted of its server has changed. */
  readonly judge: Effect.Effect<void>
  /** Whether it may have something to change in the file of what is withheld. `isRewritten` says that another has written to that. */
  hasNews(isRewritten: boolean): boolean
  /** Brings its own part of that file up to date, and gives what to do once that is written. */
  report(withheld: Pinned): () => void
}

const acceptedOf = (list: List): Accepted => ({
  fingerprints: new Set(list.map(fingerprintOf)),
  names: new Set(list.map(nameOf))
})

const areEqual = ({ fingerprints: a }: Accepted, { fingerprints: b }: Accepted): boolean =>
  a.size === b.size && [...a].every((each) => b.has(each))

export class PinFile {
  readonly #file: SharedFile
  readonly #withheld: SharedFile
  readonly #run: <A>(effect: Effect.Effect<A>) => Fiber.Fiber<A>
  /** Nothing is ever taken out, or a file that has lost a server would have it trusted anew. */
  readonly #accepted = new Map<string, { [Kind in PinKind]?: Accepted }>()
  /** What has been seen for the first time, and is not in the file yet. */
  readonly #unsaved: Pinned = new Map()
  /** The servers whose mounts have yet to hear of a change. */
  readonly #changed = new Set<string>()
  readonly #followers = new Set<Follower>()
  /** By activity, the last failure, so that each is logged once. */
  readonly #problems = new Map<string, string>()
  /** The fingerprints of what is recorded as withheld. */
  #suspect: ReadonlySet<string> = new Set()
  #stamp: string | undefined
  #withheldStamp = ""
  #hasExisted = false
  #work: Promise<unknown> = Promise.resolve()
  #polling: Fiber.Fiber<never> | undefined

  constructor(file: SharedFile, withheld: SharedFile, { services }: ServerCore) {
    this.#run = Effect.runForkWith(Context.add(services, References.LogToStderr, true))
    this.#file = file
    this.#withheld = withheld
  }

  /** Throws if the file cannot be used. Later on, that is only logged. */
  async open(records: boolean): Promise<void> {
    await this.#inTurn(() => this.#load())
    // Without pins, all is trusted anew. A record that cannot be read is logged when it is next written.
    if (this.#hasExisted)
      await this.#withheld
        .read()
        .then((text) => this.#noteWithheld(pinsIn(text)))
        .catch(() => {})
    if (records && !this.#hasExisted) await this.#file.checkFolder()
  }

  accepted(server: string, kind: PinKind): Accepted | undefined {
    return this.#accepted.get(server)?.[kind]
  }

  /**
   * Accepts a list that has no pins yet, but for what is withheld from another server, which may be this one under an earlier name.
   * If another process turns out to have been first, its pins take over.
   */
  trust({ name, records }: Follower, kind: PinKind, given: List): void {
    const list = given.filter((definition) => !this.#suspect.has(fingerprintOf(definition)))
    this.#accept(name, kind, list)
    if (records) setList(this.#unsaved, name, kind, list)
  }

  /** Reads what has changed, and writes what has been trusted. All that is trusted during one write goes into the next. */
  get sync(): Effect.Effect<void> {
    return Effect.promise(() => this.#inTurn(() => this.#sync(false)))
  }

  /** Keeps a mount up to date until the scope closes. */
  follow(follower: Follower): Effect.Effect<void, never, Scope.Scope> {
    return Effect.gen({ self: this }, function* () {
      this.#followers.add(follower)
      this.#polling ??= this.#run(this.#poll)
      yield* Effect.addFinalizer(() =>
        Effect.promise(() => this.#inTurn(() => this.#sync(false).then(() => this.#report()))).pipe(
          Effect.andThen(() => {
            this.#followers.delete(follower)
            const polling = this.#followers.size === 0 ? this.#polling : undefined
            if (polling === undefined) return Effect.void
            this.#polling = undefined
            return Fiber.interrupt(polling)
          })
        )
      )
      yield* this.sync
    })
  }

  get #poll(): Effect.Effect<never> {
    let polls = 0
    const once = Effect.gen({ self: this }, function* () {
      yield* Effect.sleep(pollMillis)
      const retries = ++polls % retryPolls === 0
      yield* Effect.promise(() => this.#inTurn(() => this.#sync(retries)))
      for (const { name, judge } of this.#followers) if (this.#changed.delete(name)) yield* judge
      if (retries || !this.#problems.has("report")) yield* Effect.promise(() => this.#inTurn(() => this.#report()))
    })
    return Effect.forever(once)
  }

  #inTurn(work: () => Promise<void>): Promise<void> {
    const done = this.#work.then(work)
    this.#work = done.catch(() => {})
    return done
  }

  async #attempt(activity: string, work: () => Promise<void>, say: (why: string) => string): Promise<void> {
    try {
      await work()
      this.#problems.delete(activity)
    } catch (error) {
      const problem = oneLine(messageOf(error)).replace(/\.[\w-]{36}\.draft/g, "")
      if (this.#problems.get(activity) !== problem) this.#run(Effect.logWarning(say(problem)))
      this.#problems.set(activity, problem)
    }
  }

  async #sync(retries: boolean): Promise<void> {
    const { path, stamp } = this.#file
    const isNew = stamp !== this.#stamp
    if (isNew || (retries && this.#problems.has("load")))
      await this.#attempt(
        "load",
        () => this.#load(),
        (why) => `The pins file ${path} cannot be used, so the last good pins hold: ${why}`
      )
    if (this.#unsaved.size === 0 || this.#problems.has("load")) return
    if (isNew || retries || !this.#problems.has("save"))
      await this.#attempt(
        "save",
        () => this.#save(),
        (why) =>
          `The pins file ${path} cannot be written, so the servers that it lacks are trusted anew at each start. ` +
          `Add them with sluice-mcp pin. The cause: ${why}`
      )
  }

  async #load(): Promise<void> {
    this.#stamp = this.#file.stamp
    this.#adopt(this.#pinsIn(await this.#file.read()))
  }

  /** A file that is gone is not made anew with only some of its servers. */
  #pinsIn(text: string | undefined): Pinned {
    if (text === undefined && this.#hasExisted) throw new Error("it is gone")
    const pinned = pinsIn(text)
    this.#hasExisted = text !== undefined
    return pinned
  }

  #adopt(pinned: Pinned): void {
    for (const [server, lists] of pinned) {
      for (const kind of pinKinds) {
        if (lists[kind] === undefined) continue
        this.#accept(server, kind, lists[kind])
        this.#markSaved(server, kind)
      }
    }
  }

  #accept(server: string, kind: PinKind, list: List): void {
    const [before, after] = [this.accepted(server, kind), acceptedOf(list)]
    if (before !== undefined && areEqual(before, after)) return
    this.#accepted.set(server, { ...this.#accepted.get(server), [kind]: after })
    if (before !== undefined) this.#changed.add(server)
  }

  #markSaved(server: string, kind: PinKind): void {
    const lists = this.#unsaved.get(server) ?? {}
    delete lists[kind]
    if (Object.keys(lists).length === 0) this.#unsaved.delete(server)
  }

  async #save(): Promise<void> {
    const saved: Array<readonly [string, PinKind]> = []
    const stamp = await this.#file.update((text) => {
      const pinned = this.#pinsIn(text)
      if (this.#file.stamp !== this.#stamp) this.#adopt(pinned)
      for (const [server, lists] of this.#unsaved) {
        for (const kind of pinKinds) {
          if (lists[kind] === undefined) continue
          if (pinned.get(server)?.[kind] === undefined) setList(pinned, server, kind, lists[kind])
          saved.push([server, kind])
        }
      }
      return saved.length === 0 ? undefined : textOfPins(pinned)
    })
    this.#stamp = stamp
    this.#hasExisted = true
    for (const [server, kind] of saved) this.#markSaved(server, kind)
  }

  #noteWithheld(withheld: Pinned): void {
    this.#suspect = new Set([...withheld.values()].flatMap((lists) => Object.values(lists).flat().map(fingerprintOf)))
  }

  async #report(): Promise<void> {
    const { path, stamp } = this.#withheld
    const reporters = [...this.#followers].filter((each) => each.records && each.hasNews(stamp !== this.#withheldStamp))
    if (reporters.length === 0) return
    const write = async (): Promise<void> => {
      let onWritten: ReadonlyArray<() => void> = []
      const change = (text: string | undefined): string | null | undefined => {
        const withheld = pinsIn(text)
        onWritten = reporters.map((each) => each.report(withheld))
        this.#noteWithheld(withheld)
        const next = textOfWithheld(withheld)
        return next === (text ?? null) ? undefined : next
      }
      // With nothing to change, no lock is taken, which a read-only folder would refuse.
      const isCurrent = change(await this.#withheld.read()) === undefined
      this.#withheldStamp = isCurrent ? stamp : await this.#withheld.update(change)
      for (const done of onWritten) done()
    }
    await this.#attempt("report", write, (why) => `What is withheld cannot be recorded in ${path}: ${why}`)
  }
}

/** They outlast a reload, so that the last good pins hold through one. */
const opened = new WeakMap<ServerCore, Map<string, PinFile>>()

export const openPinFile = Effect.fnUntraced(function* (
  core: ServerCore,
  path: string,
  records: boolean
): Effect.fn.Return<PinFile, InvalidConfig> {
  const { nodeState } = yield* Effect.promise(() => import("#node-state"))
  if (nodeState === undefined) return yield* invalid("pins", "needs Node's modules")
  const file = new nodeState.SharedFile(path)
  const files = opened.get(core) ?? new Map<string, PinFile>()
  opened.set(core, files)
  if (!files.has(file.path)) {
    const pins = new PinFile(file, new nodeState.SharedFile(withheldPathOf(file.path)), core)
    yield* Effect.tryPromise({
      try: () => pins.open(records),
      catch: (error) => invalid("pins", `cannot use ${file.path}: ${oneLine(messageOf(error))}`)
    })
    if (!files.has(file.path)) files.set(file.path, pins)
  }
  return files.get(file.path)!
})
