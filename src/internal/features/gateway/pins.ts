/** Which definitions of one upstream are withheld, because they are not as they were pinned. Without pins, a change is logged. */
import * as Effect from "effect/Effect"
import { MiB } from "../../base/bounds.ts"
import type { JsonObject } from "../../base/json.ts"
import type { Instance } from "./instance.ts"
import type { Definitions } from "./lists.ts"
import type { UpstreamLog } from "./log.ts"
import type { Follower, PinFile } from "./pinFile.ts"
import {
  asList,
  concealerFor,
  fingerprintOf,
  labelOf,
  type List,
  nameOf,
  type PinKind,
  pinKinds,
  type Pinned,
  printed,
  setList
} from "./pinFormat.ts"
import type { Settings } from "./settings.ts"

/** How much of one kind of one upstream's withheld definitions is recorded. The rest follows once those are accepted. */
const maxReportLength = 2 * MiB
/** So many changes are remembered as logged, besides those of the latest list. */
const maxLogged = 1024
const namesInLine = 5
/** `fold` lets one line of each kind through in a while, and a few changes in a row must all be logged. */
const linesInRow = 8

/** Logs each change once, whichever instances show it. */
class Notices {
  readonly #log: UpstreamLog
  readonly #logged = new Set<string>()
  #lines = 0

  constructor(log: UpstreamLog) {
    this.#log = log
  }

  tell(kind: PinKind, definitions: List, isKnown: (name: string) => boolean, ending: string): void {
    const keyOf = (definition: JsonObject): string => kind + fingerprintOf(definition)
    const fresh = definitions.filter((definition) => !this.#logged.has(keyOf(definition)))
    if (fresh.length === 0) return
    if (this.#logged.size > maxLogged + definitions.length) this.#logged.clear()
    for (const definition of definitions) this.#logged.add(keyOf(definition))
    const named = fresh
      .slice(0, namesInLine)
      .map(nameOf)
      .map((name) => `${isKnown(name) ? "changed" : "added"} ${labelOf(kind, name)}`)
    const more = fresh.length > namesInLine ? ` and ${fresh.length - namesInLine} more` : ""
    this.#log.fold(`change ${this.#lines++ % linesInRow}`, `has ${named.join(", ")}${more}${ending}`)
  }
}

/** An upstream's log outlasts a reload, which must not say it all again. */
const notices = new WeakMap<UpstreamLog, Notices>()
const noticesOf = (log: UpstreamLog): Notices => notices.get(log) ?? notices.set(log, new Notices(log)).get(log)!

/** What a mount asks about the definitions that its instances give. */
export interface Judge {
  /** Those of `definitions` that are not to be served. */
  withheldOf(instance: Instance, definitions: Definitions): Effect.Effect<ReadonlySet<JsonObject>>
  allowsInstructions(instance: Instance, text: string | undefined): boolean
}

export const noneWithheld: ReadonlySet<JsonObject> = new Set()

const isServed = ({ filter, excludesServed, prefix }: Settings, name: string): boolean =>
  filter.allows(name) && !excludesServed(prefix + name)

/** For a mount without pins. Each instance is compared with itself alone, since callers may be shown different tools. */
export const changeLogger = (settings: Settings, log: UpstreamLog): Judge => {
  const last = new WeakMap<Instance, { readonly tools: List; readonly values: unknown }>()
  const compare = (instance: Instance, { tools }: Definitions): void => {
    if (!instance.lists.hasFetched("tools")) return
    const [before, values] = [last.get(instance), instance.lists.valuesOf("tools")]
    last.set(instance, { tools, values })
    if (before === undefined || before.tools === tools || before.values !== values) return
    const [known, names] = [new Set(before.tools.map(fingerprintOf)), new Set(before.tools.map(nameOf))]
    const changed = tools.filter((tool) => !known.has(fingerprintOf(tool)) && isServed(settings, nameOf(tool)))
    noticesOf(log).tell("tools", changed, (name) => names.has(name), "")
  }
  return {
    withheldOf: (instance, definitions) => Effect.sync(() => (compare(instance, definitions), noneWithheld)),
    allowsInstructions: () => true
  }
}

const lengths = new WeakMap<JsonObject, number>()

/** A list is judged each time that it is fetched, and what has found no room must not be printed again for that. */
const lengthOf = (definition: JsonObject): number =>
  lengths.get(definition) ?? lengths.set(definition, printed(definition).length).get(definition)!

/** The latest withheld definition of each name in one kind of list, for `sluice-mcp pin` to show. */
class Report {
  /** Whether it differs from what has been written. */
  hasNews = false
  /** True if what others have recorded is dropped at the next write. Those that still withhold it record it again. */
  startsOver = false
  readonly #definitions = new Map<string, readonly [definition: JsonObject, length: number]>()
  /** The fingerprints by name. */
  #written: ReadonlyMap<string, string> = new Map()
  #length = 0

  get isEmpty(): boolean {
    return this.#definitions.size === 0
  }

  /** One instance has gone from withholding `before` to withholding `after`. */
  update(before: List, after: List): void {
    const [had, has] = [new Set(before.map(fingerprintOf)), new Set(after.map(fingerprintOf))]
    this.drop((fingerprint) => had.has(fingerprint) && !has.has(fingerprint))
    for (const definition of after) {
      const name = nameOf(definition)
      const [other, freed = 0] = this.#definitions.get(name) ?? []
      if (other && (had.has(fingerprintOf(definition)) || fingerprintOf(other) === fingerprintOf(definition))) continue
      const length = lengthOf(definition)
      if (this.#length - freed + length > maxReportLength) continue
      this.#definitions.set(name, [definition, length])
      this.#length += length - freed
      this.hasNews = true
    }
  }

  drop(isOver: (fingerprint: string) => boolean): void {
    for (const [name, [definition, length]] of this.#definitions) {
      if (!isOver(fingerprintOf(definition))) continue
      this.#definitions.delete(name)
      this.#length -= length
      this.hasNews = true
    }
  }

  /**
   * Gives the list to record in the place of `recorded`, and what to do once it is written. Another process's definition of a name
   * gives way only to a newer one, or two of them would overwrite each other for ever.
   */
  merged(recorded: List): readonly [List, () => void] {
    const own = new Map([...this.#definitions].map(([name, [definition]]) => [name, fingerprintOf(definition)]))
    const { startsOver } = this
    const kept = (startsOver ? [] : recorded).filter((definition) => {
      const [now, then] = [own.get(nameOf(definition)), this.#written.get(nameOf(definition))]
      return now === then || (now === undefined && then !== fingerprintOf(definition))
    })
    const names = new Set(kept.map(nameOf))
    let room = kept.reduce((left, definition) => left - lengthOf(definition), maxReportLength)
    for (const [name, [definition, length]] of this.#definitions)
      if (!names.has(name) && (room -= length) >= 0) kept.push(definition)
    const onWritten = (): void => {
      this.#written = own
      this.startsOver &&= !startsOver
      this.hasNews =
        own.size !== this.#definitions.size ||
        [...this.#definitions].some(([name, [definition]]) => own.get(name) !== fingerprintOf(definition))
    }
    return [kept, onWritten]
  }
}

export interface PinsOptions {
  readonly settings: Settings
  readonly file: PinFile
  readonly log: UpstreamLog
  /** Has the mount ask again about all that its instances have given. */
  readonly judge: Effect.Effect<void>
}

export class Pins implements Judge, Follower {
  readonly name: string
  readonly records: boolean
  readonly judge: Effect.Effect<void>
  readonly #options: PinsOptions
  readonly #reports = { instructions: new Report(), prompts: new Report(), tools: new Report() }
  /** What each instance withholds. */
  readonly #withheld = new WeakMap<Instance, { [Kind in PinKind]?: List }>()
  /** Each list as it would be pinned. */
  readonly #concealed = new WeakMap<List, List>()
  readonly #judged = new Set<PinKind>()

  constructor(options: PinsOptions) {
    const { settings, file, judge } = options
    this.#options = options
    this.name = settings.name
    this.records = !settings.keepsPins
    this.judge = Effect.suspend(() => {
      for (const kind of pinKinds)
        this.#reports[kind].drop((each) => file.accepted(this.name, kind)?.fingerprints.has(each) === true)
      return judge
    })
  }

  withheldOf(instance: Instance, definitions: Definitions): Effect.Effect<ReadonlySet<JsonObject>> {
    const { file } = this.#options
    const kinds = ["tools", "prompts"] as const
    const judged = Effect.sync(() => new Set(kinds.flatMap((kind) => this.#judge(instance, kind, definitions[kind]))))
    return Effect.suspend(() => {
      // A server that lists nothing at all may not be ready.
      const hasListed = Object.values(definitions).some((list) => list.length > 0)
      const unseen = kinds.filter(
        (kind) => hasListed && instance.lists.hasFetched(kind) && !file.accepted(this.name, kind)
      )
      for (const kind of unseen) file.trust(this, kind, this.#asPinned(instance, kind, definitions[kind]))
      if (unseen.includes("tools") && this.records)
        this.#options.log.said(() => "has no pins yet, so what it lists now is pinned")
      return unseen.length === 0 ? judged : Effect.andThen(file.sync, judged)
    })
  }

  allowsInstructions(instance: Instance, text: string | undefined): boolean {
    const [{ file }, list] = [this.#options, asList(text)]
    if (!file.accepted(this.name, "instructions"))
      file.trust(this, "instructions", this.#asPinned(instance, "instructions", list))
    return this.#judge(instance, "instructions", list).length === 0
  }

  hasNews(isRewritten: boolean): boolean {
    return Object.values(this.#reports).some(
      (each) => each.hasNews || each.startsOver || (isRewritten && !each.isEmpty)
    )
  }

  report(withheld: Pinned): () => void {
    const steps = pinKinds.map((kind) => {
      const accepted = this.#options.file.accepted(this.name, kind)
      const [list, onWritten] = this.#reports[kind].merged(withheld.get(this.name)?.[kind] ?? [])
      const rest = list.filter((definition) => !accepted?.fingerprints.has(fingerprintOf(definition)))
      setList(withheld, this.name, kind, rest)
      return onWritten
    })
    return () => steps.forEach((step) => step())
  }

  #asPinned({ link, lists }: Instance, kind: PinKind, list: List): List {
    const values = kind === "instructions" ? link.values : lists.valuesOf(kind)
    if (!this.#concealed.has(list))
      this.#concealed.set(list, list.map(concealerFor(this.#options.settings.target, values)))
    return this.#concealed.get(list)!
  }

  #judge(instance: Instance, kind: PinKind, list: List): List {
    const { settings, file, log } = this.#options
    const accepted = file.accepted(this.name, kind)
    const pinned = this.#asPinned(instance, kind, list)
    const differs = (definition: JsonObject): boolean => !accepted?.fingerprints.has(fingerprintOf(definition))
    const isText = kind === "instructions"
    if (isText || instance.lists.hasFetched(kind)) {
      const [report, before] = [this.#reports[kind], this.#withheld.get(instance)]
      const after = pinned.filter(
        (each) => differs(each) && (isText || (nameOf(each) && isServed(settings, nameOf(each))))
      )
      // What was withheld before this start may have been put right since. Where lists differ by caller, one list cannot tell.
      report.startsOver ||= !this.#judged.has(kind) && settings.values === undefined
      this.#judged.add(kind)
      report.update(before?.[kind] ?? [], after)
      this.#withheld.set(instance, { ...before, [kind]: after })
      const ending = ". That is withheld until sluice-mcp pin accepts it"
      noticesOf(log).tell(kind, after, (name) => accepted?.names.has(name) === true, ending)
    }
    return list.filter((_, index) => differs(pinned[index]!))
  }
}
