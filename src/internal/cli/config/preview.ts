/** `list --config`: what a file's endpoint would offer, found by serving it to a client in this process. */
import * as Effect from "effect/Effect"
import type * as Scope from "effect/Scope"
import * as Server from "../../../Server.ts"
import * as Testing from "../../../Testing.ts"
import { type JsonObject, quote } from "../../base/json.ts"
import type { ListKind } from "../../client/session.ts"
import { mountsOf } from "../../features/gateway/mounts.ts"
import { accessBy, group } from "../../features/roles/roles.ts"
import { identity } from "../identity.ts"
import { limitsFrom } from "../serving.ts"
import { say } from "../terminal.ts"
import { itemMaker } from "./items.ts"
import { FileKeys } from "./keys.ts"
import { checkMachine } from "./machine.ts"
import { readConfig } from "./read.ts"
import { slipsIn } from "./slips.ts"

export interface Preview {
  readonly list: (kind: ListKind) => Effect.Effect<ReadonlyArray<JsonObject>, unknown>
  /** What is wrong with the file, as far as the lists show it. */
  readonly faults: () => ReadonlyArray<string>
}

/** `members` are a caller's name and groups, as a role has them. With none, no role is applied. */
export const preview: (file: string, members: ReadonlyArray<string>) => Effect.Effect<Preview, unknown, Scope.Scope> =
  Effect.fnUntraced(function* (file: string, members: ReadonlyArray<string>) {
    const config = readConfig(file, process.env)
    for (const warning of config.warnings) say(warning)
    yield* Effect.promise(() => checkMachine(config))
    const { own, pins } = config
    const { callers } = new FileKeys(config)
    const [caller = "", ...others] = members.filter((member) => !member.startsWith(group))
    if (others.length > 0) throw new Error("--as takes one caller, and any number of groups")
    if (caller !== "" && callers !== undefined && !callers.has(caller))
      say(`${quote(caller)} has no key, and so cannot come in`)
    const [limits, forItems] = limitsFrom(own?.limits ?? {})
    const items = yield* Effect.promise(() =>
      itemMaker({ options: { limits: forItems, pins }, keepsPins: true })(config)
    )
    const access = members.length > 0 && own?.roles ? accessBy(own.roles) : undefined
    const server = yield* Server.make({ ...identity, items: [...items.values()], limits, access })
    const groups = members.filter((member) => member.startsWith(group)).map((member) => member.slice(group.length))
    const client = yield* Testing.connect(server, { caller, claims: { groups } })
    const { catalog } = server.core
    const faults = (): ReadonlyArray<string> => [
      ...[...(mountsOf(catalog)?.all ?? [])].flatMap(({ settings: { name, values, rules }, usualShelf }) => {
        if (values !== undefined) return []
        if (usualShelf === undefined) return `The server ${quote(name)} has not started`
        const slip = rules.find(({ exclusion }) => !exclusion.hasMatched)
        return slip === undefined ? [] : `The server ${quote(name)} is not served, since ${slip.exclusion.problem}`
      }),
      ...(own?.roles ? slipsIn(catalog, config) : [])
    ]
    return { list: client.list, faults }
  })
