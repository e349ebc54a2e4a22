/** `sluice-mcp pin`. */
import { createInterface } from "node:readline"
import * as Effect from "effect/Effect"
import { canonical, cut, quote } from "../base/json.ts"
import { messageOf } from "../base/mistake.ts"
import { digest } from "../base/platform.ts"
import { spawn } from "../client/child/child.ts"
import { connect } from "../client/connect.ts"
import { listOf } from "../client/negotiate.ts"
import {
  asList,
  concealerFor,
  fingerprintOf,
  type List,
  nameOf,
  type PinKind,
  pinKinds,
  type Pinned,
  pinsIn,
  printed,
  type ServerPins,
  setList,
  textOfPins,
  textOfWithheld,
  withheldPathOf
} from "../features/gateway/pinFormat.ts"
import { checkTarget } from "../features/gateway/target.ts"
import { capabilitiesOf } from "../features/gateway/terms.ts"
import { filterOf } from "../server/catalog/filter.ts"
import { SharedFile } from "../store/file.ts"
import { readConfig, type Upstream } from "./config/read.ts"
import { differenceOf } from "./difference.ts"
import { type FlagTable, helpFlag, helpOn, orUsage, parse, print, type Values } from "./flags.ts"
import { identity } from "./identity.ts"
import { patternsOf } from "./mounting.ts"
import { secondsOf, signingIn } from "./target.ts"
import { line, say } from "./terminal.ts"
import { Mistaken, printing } from "./visit.ts"

const table = {
  config: { type: "string", help: ["--config FILE", "the proxy's file, which names the pins file under pins"] },
  check: { type: "boolean", help: ["--check", "only show the difference, and exit with 1 if there is one"] },
  accept: {
    type: "string",
    help: ["--accept DIGEST", "accept it only if it is the one that --check has shown with this digest"]
  },
  timeout: { type: "string", help: ["--timeout SECONDS", "give up on a server after this long (default: 120)"] },
  ...helpFlag
} as const satisfies FlagTable

const help = (name: string): string => `Usage: ${name} --config FILE [options] [SERVER...]

Shows how the servers' tools, prompts and instructions differ from their pins, and accepts that. On a terminal, it asks first.
For a server that needs a user's account, it shows what a proxy has withheld.

${helpOn("Options", table)}`

/** How many definitions of one name stay accepted, where callers are shown different ones. */
const maxVariants = 8
const serversAtOnce = 8

/** Definitions of one name that are not pinned. A list that is pinned for the first time may have none. */
interface Change {
  readonly server: string
  readonly kind: PinKind
  readonly name: string
  readonly definitions: List
  /** True if the server has listed them just now, so that the earlier ones are out of date. Otherwise those may be other callers'. */
  readonly replaces: boolean
}

const groupedByName = (list: List = []): Map<string, List> => {
  const groups = new Map<string, List>()
  for (const each of list) groups.set(nameOf(each), [...(groups.get(nameOf(each)) ?? []), each])
  return groups
}

/** What a server lists to the gateway. Undefined if it cannot start without a caller. */
const lookAt = Effect.fnUntraced(function* (upstream: Upstream, onStderr: (text: string) => void) {
  const { target, values } = yield* checkTarget(upstream.target, upstream.name)
  if (values !== undefined) return undefined
  const connected = yield* connect(target, {
    spawn,
    clientInfo: identity,
    // As a proxy over HTTP declares them, since some servers list a tool only for a client that can answer its questions.
    capabilities: capabilitiesOf(undefined, false),
    onNotification: () => {},
    onStderr,
    authorize: signingIn(target, { "no-sign-in": true })
  })
  const conceal = concealerFor(target)
  const lists: ServerPins = { instructions: asList(connected.server.instructions).map(conceal) }
  for (const kind of ["prompts", "tools"] as const) lists[kind] = (yield* listOf(connected, kind)).items.map(conceal)
  return lists
}, Effect.scoped)

const changesOf = (upstream: Upstream, pins: ServerPins, listed: ServerPins, withheld: ServerPins): Array<Change> => {
  const server = upstream.name!
  const { include, exclude } = patternsOf(upstream, "")
  const { allows } = filterOf(include, exclude.flat(), upstream.exclude)
  // A server that lists nothing at all may not be ready.
  const isReady = Boolean(listed.tools?.length || listed.prompts?.length)
  return pinKinds.flatMap((kind) => {
    const known = new Set(pins[kind]?.map(fingerprintOf))
    const unpinned = (list: List | undefined, replaces: boolean): Array<Change> =>
      [...groupedByName(list)]
        .filter(([name]) => kind === "instructions" || (name !== "" && allows(name)))
        .filter(([, definitions]) => definitions.some((each) => !known.has(fingerprintOf(each))))
        .map(([name, definitions]) => ({ server, kind, name, definitions, replaces }))
    const seen = unpinned(listed[kind], true)
    const names = new Set(seen.map(({ name }) => name))
    const changes = [...seen, ...unpinned(withheld[kind], false).filter(({ name }) => !names.has(name))]
    const isFirst = changes.length === 0 && isReady && pins[kind] === undefined
    return isFirst ? [{ server, kind, name: "", definitions: [], replaces: true }] : changes
  })
}

const shown = (server: string, changes: ReadonlyArray<Change>, pins: ServerPins, listed: ServerPins): string => {
  const pinned = new Map(pinKinds.map((kind) => [kind, groupedByName(pins[kind])]))
  const lines = changes.flatMap(({ kind, name, definitions, replaces }) => {
    if (definitions.length === 0) return [`  No ${kind}`]
    const before = pinned.get(kind)!.get(name)?.at(-1)
    const what = kind === "instructions" ? kind : `${kind.slice(0, -1)} ${printed(name)}`
    const isTakenBack = !replaces && listed[kind]?.some((each) => nameOf(each) === name)
    const origin = `, as a proxy has withheld it${isTakenBack ? ", though the server now lists the pinned one" : ""}`
    const heading = `  ${before ? "Changed" : "New"} ${what}${replaces ? "" : origin}`
    return definitions.flatMap((definition) => [
      heading,
      ...differenceOf(before ?? (name === "" ? {} : { name }), definition).map((text) => `    ${text}`)
    ])
  })
  const gone = (["prompts", "tools"] as const).flatMap((kind) => {
    const names = listed[kind] && groupedByName(listed[kind])
    const missing = [...pinned.get(kind)!.keys()].filter((name) => names?.has(name) === false)
    return missing.length === 0 ? [] : [`  No longer listed, and still pinned: the ${kind} ${printed(missing)}`]
  })
  return [`Server ${printed(server)}`, ...lines, ...gone].join("\n")
}

/** Gives each name of a change the definitions that `next` makes of its present ones. */
const applied = (
  pinned: Pinned,
  changes: ReadonlyArray<Change>,
  next: (before: List, change: Change) => List
): Pinned => {
  for (const server of new Set(changes.map((change) => change.server))) {
    for (const kind of pinKinds) {
      const own = changes.filter((change) => change.server === server && change.kind === kind)
      if (own.length === 0) continue
      const groups = groupedByName(pinned.get(server)?.[kind])
      for (const change of own) groups.set(change.name, next(groups.get(change.name) ?? [], change))
      setList(pinned, server, kind, [...groups.values()].flat())
    }
  }
  return pinned
}

const without = (list: List, others: List): List => {
  const known = new Set(others.map(fingerprintOf))
  return list.filter((each) => !known.has(fingerprintOf(each)))
}

const using = <A>(file: SharedFile, verb: string, work: () => Promise<A>): Effect.Effect<A, Error> =>
  Effect.tryPromise({ try: work, catch: (error) => new Error(`${file.path} cannot be ${verb}: ${messageOf(error)}`) })

const read = (file: SharedFile): Effect.Effect<Pinned, Error> => using(file, "used", () => file.read().then(pinsIn))

const accept = (pins: SharedFile, withheld: SharedFile, changes: ReadonlyArray<Change>): Effect.Effect<void, Error> => {
  const accepted = (before: List, { definitions, replaces }: Change): List =>
    replaces ? definitions : [...without(before, definitions).slice(1 - maxVariants), ...definitions]
  // A proxy that still withholds another definition of such a name records it again.
  const settled = (text: string | undefined): string | null => textOfWithheld(applied(pinsIn(text), changes, () => []))
  return Effect.andThen(
    using(pins, "written", () => pins.update((text) => textOfPins(applied(pinsIn(text), changes, accepted)))),
    // What is pinned is passed over there, so a failure does no harm.
    Effect.ignore(using(withheld, "written", () => withheld.update(settled)))
  ).pipe(Effect.uninterruptible)
}

/** Fails if the reader has left, so that nothing is accepted which could not be shown. */
const write = (text: string): Effect.Effect<void, Error> =>
  Effect.callback((resume) => {
    process.stdout.write(`${text}\n`, (error) =>
      resume(error ? Effect.fail(new Error(`The output was cut short: ${error.message}`)) : Effect.void)
    )
  })

const agrees: Effect.Effect<boolean> = Effect.promise(async () => {
  process.stderr.write("Accept this (y/n): ")
  for await (const answer of createInterface({ input: process.stdin, terminal: false }))
    return /^y(?:es)?$/i.test(answer.trim())
  return false
})

/** Gives the exit code. */
const pin = Effect.fnUntraced(function* (flags: Values<typeof table>, names: ReadonlyArray<string>, seconds: number) {
  const config = yield* Effect.try({ try: () => readConfig(flags.config!, process.env), catch: (error) => error })
  for (const warning of config.warnings) say(warning)
  if (config.pins === undefined)
    return yield* Effect.fail(new Error(`${flags.config} has no "pins"; add one, such as "pins.json"`))
  const unknown = names.find((name) => !config.upstreams.some((upstream) => upstream.name === name))
  if (unknown !== undefined) {
    const known = config.upstreams.map(({ name }) => quote(name!)).join(", ")
    return yield* new Mistaken({ message: `There is no server ${quote(unknown)}. The file has ${known}` })
  }
  const [pinsFile, withheldFile] = [new SharedFile(config.pins), new SharedFile(withheldPathOf(config.pins))]
  const [pinned, withheld] = [yield* read(pinsFile), yield* read(withheldFile)]

  let code = 0
  const review = Effect.fnUntraced(function* (upstream: Upstream) {
    const server = upstream.name!
    let lastWords = ""
    const look = lookAt(upstream, (text) => (lastWords = `. It wrote: ${cut(text, 512)}`))
    const late = Effect.fail(new Error(`no answer came within ${seconds} s`))
    const listed = yield* Effect.timeoutOrElse(look, { duration: 1000 * seconds, orElse: () => late }).pipe(
      Effect.catch(({ message }) => {
        say(`${quote(server)} could not be listed: ${cut(message, 512)}${lastWords}`)
        code = 1
        return Effect.succeed({})
      })
    )
    if (listed === undefined) say(`${quote(server)} needs a user's account, so only what a proxy has withheld is shown`)
    const pins = pinned.get(server) ?? {}
    const changes = changesOf(upstream, pins, listed ?? {}, withheld.get(server) ?? {})
    return changes.length === 0 ? [] : [{ changes, text: shown(server, changes, pins, listed ?? {}) }]
  })
  const chosen = config.upstreams.filter(({ name }) => names.length === 0 || names.includes(name!))
  const reviews = (yield* Effect.forEach(chosen, review, { concurrency: serversAtOnce })).flat()
  const changes = reviews.flatMap((each) => each.changes)
  if (changes.length === 0) return yield* Effect.as(write("There is nothing to accept."), code)

  const mark = Buffer.from(digest(canonical(changes)), "base64url").toString("hex", 0, 16)
  yield* write(`${reviews.map(({ text }) => text).join("\n\n")}\n`)
  if (flags.check) return yield* Effect.as(write(`To accept exactly this, replace --check with --accept ${mark}`), 1)
  if (flags.accept !== undefined && flags.accept !== mark)
    return yield* Effect.fail(new Error("This is not the difference that has that digest, so nothing is accepted"))
  if (flags.accept === undefined && process.stdin.isTTY && !(yield* agrees))
    return yield* Effect.as(write("Nothing is accepted."), 1)
  yield* accept(pinsFile, withheldFile, changes)
  return yield* Effect.as(write(`Accepted in ${line(pinsFile.path)}`), code)
})

export const main = (name: string, args: ReadonlyArray<string>): void =>
  orUsage(name, () => {
    const { values, words, rest = [] } = parse(args, table)
    if (values.help) return print(help(name))
    if (values.config === undefined) throw new Error("Give --config FILE")
    if (values.check && values.accept !== undefined) throw new Error("Give one of --check and --accept")
    process.stdout.on("error", () => {})
    const work = pin(values, [...words, ...rest], secondsOf(values.timeout ?? "120"))
    printing(
      name,
      Infinity,
      Effect.map(work, (code) => ({ text: "", code }))
    )
  })
