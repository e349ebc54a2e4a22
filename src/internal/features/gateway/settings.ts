/** The target and the options of a mount, checked once. */
import type * as Duration from "effect/Duration"
import * as Effect from "effect/Effect"
import type { InvalidConfig } from "../../../Errors.ts"
import { count, millis } from "../../base/bounds.ts"
import { canonical } from "../../base/json.ts"
import { isPrefix, prefixRule } from "../../base/names.ts"
import { checkOptions, type Types } from "../../base/options.ts"
import type { Authorize } from "../../client/http/remote.ts"
import { type Filter, filterOf } from "../../server/catalog/filter.ts"
import { type Policy, policyTypes } from "../options.ts"
import { Exclusion, type Rule } from "./exclusions.ts"
import { type CheckedTarget, checkTarget, checkTexts, invalid, owner, type Target } from "./target.ts"

/** The options of `Gateway.mount`. Tool options, such as `timeout`, apply to each of the other server's tools. */
export interface Options<R = never> extends Policy<R> {
  /** The other server's name in the log, and to `access` and `audit`. The default is its command, or the host of its URL. */
  readonly name?: string | undefined
  /** A prefix for the name of each tool and prompt, such as `"github_"`. */
  readonly prefix?: string | undefined
  /**
   * Serves only the tools, prompts and resources with these names or URIs, as the other server spells them. `*` matches
   * any text.
   */
  readonly include?: ReadonlyArray<string> | undefined
  /**
   * Leaves these out, even if they are included. Case is ignored. While a pattern has matched nothing, none of the other
   * server is served, and the log names the pattern.
   */
  readonly exclude?: ReadonlyArray<string> | undefined
  /**
   * By default each known caller gets a process or a connection of its own, and anonymous callers share one. With
   * `"caller"`, each anonymous session gets its own too. With `"shared"`, all callers share one, and so its state.
   */
  readonly isolation?: "caller" | "shared" | undefined
  /**
   * Whether the other server is told of a client's roots, which one such as the filesystem's then takes for its folders.
   * The default is `true` on stdio, and `false` elsewhere.
   */
  readonly roots?: boolean | undefined
  /** How many callers may have their own process at once. The default is 16. Connections to a URL, and servers in this process, do not count. */
  readonly maxProcesses?: number | undefined
  /**
   * How long a caller's process may go unused before it is stopped. By default it stays until another caller needs its
   * place, or with `isolation: "caller"` for 10 minutes.
   */
  readonly idleTimeout?: Duration.Input | undefined
  /**
   * The path of a file that records the other server's tools, prompts and instructions when they are first seen. One that then
   * changes or appears is withheld until it is accepted. Mounts may share the file, and each needs a `name`.
   */
  readonly pins?: string | undefined
}

/** What only the command gives. */
export interface FromCommand {
  /** Whether the command serves no other upstream, and so goes by this one's name. */
  readonly isLone: boolean
  /** In the place of `exclude`: the patterns of its flags, which also match the names that clients see. */
  readonly rules: ReadonlyArray<Rule>
  /** A host's own list, which may name tools that are gone. */
  readonly disabled: ReadonlyArray<string>
  readonly authorize: Authorize | undefined
  /** Applies the pins, and never writes to their files. */
  readonly keepsPins?: boolean | undefined
}

export interface Settings extends Omit<CheckedTarget, "isSingle"> {
  /** Equal for two mounts that one running upstream can serve in turn. */
  readonly upstreamKey: string | undefined
  /** False if its `name` is the default, which another mount may have too. */
  readonly isNamed: boolean
  readonly isLone: boolean
  readonly prefix: string
  readonly filter: Filter
  /** Whether a tool or a prompt is left out by the name under which it would be served. */
  readonly excludesServed: (name: string) => boolean
  readonly rules: ReadonlyArray<Rule>
  readonly isolation: Options["isolation"]
  readonly roots: boolean
  /** Undefined unless the target is a command. */
  readonly maxProcesses: number | undefined
  readonly idleMillis: number
  readonly pins: string | undefined
  readonly keepsPins: boolean
  readonly policy: Policy<unknown>
  readonly authorize: Authorize | undefined
}

const types: Types<Options> = {
  name: "string",
  prefix: "string",
  include: "array",
  exclude: "array",
  isolation: "string",
  roots: "boolean",
  maxProcesses: "other",
  idleTimeout: "other",
  pins: "string",
  ...policyTypes
}

/** One server object cannot be kept apart, and a process that has a caller's variables cannot be shared. */
const isolationOf = (
  given: Options["isolation"],
  { target, values, isSingle }: CheckedTarget
): Effect.Effect<Options["isolation"], InvalidConfig> => {
  const hasOwnEnv = "command" in target && values !== undefined
  if (hasOwnEnv && given === "shared")
    return invalid("env", 'cannot be a function of the call with isolation: "shared"')
  if (isSingle && given === "caller")
    return invalid("server", 'must make a new server each time, with isolation: "caller"')
  return Effect.succeed(hasOwnEnv ? "caller" : isSingle ? "shared" : given)
}

export const settingsOf: (
  target: Target,
  options: Options<unknown>,
  hasOneClient: boolean,
  command?: FromCommand
) => Effect.Effect<Settings, InvalidConfig> = Effect.fnUntraced(function* (
  target: Target,
  options: Options<unknown>,
  hasOneClient: boolean,
  command?: FromCommand
) {
  yield* checkOptions(options, types, owner)
  const checked = yield* checkTarget(target, options.name)
  yield* checkTexts("include", options.include)
  yield* checkTexts("exclude", options.exclude)
  const {
    name,
    prefix = "",
    include,
    exclude = [],
    isolation,
    roots,
    maxProcesses,
    idleTimeout,
    pins,
    ...policy
  } = options
  if (pins === "") return yield* invalid("pins", "must be the path of a file")
  if (pins !== undefined && name === undefined) return yield* invalid("name", "is needed, since pins are kept by name")
  if (!isPrefix(prefix)) return yield* invalid("prefix", prefixRule)
  if (isolation !== undefined && isolation !== "caller" && isolation !== "shared")
    return yield* invalid("isolation", 'must be "caller" or "shared"')
  const rules =
    command?.rules ??
    exclude.map((pattern) => new Exclusion("exclude", pattern, checked.values !== undefined).rule([pattern], true))
  const patterns = rules.flatMap(({ spellings }) => spellings)
  const processes = yield* count(`${owner}.maxProcesses`, maxProcesses, 16)
  if ("url" in target && target.oauth && isolation === "shared" && !hasOneClient)
    return yield* invalid("oauth", 'cannot go with isolation: "shared", since all callers would act as one')
  const usable = yield* isolationOf(isolation, checked)
  const running = {
    target: checked.target,
    name: name ?? checked.name,
    isolation: hasOneClient ? "shared" : usable,
    roots: roots ?? hasOneClient,
    maxProcesses: "command" in target ? processes : undefined,
    idleMillis: yield* millis(
      `${owner}.idleTimeout`,
      idleTimeout,
      usable === "caller" ? 600_000 : Number.POSITIVE_INFINITY
    )
  } as const
  return {
    ...running,
    values: checked.values,
    account: checked.account,
    // A function cannot be compared, and that of a server in this process is its code.
    upstreamKey: "server" in target ? undefined : canonical(JSON.parse(JSON.stringify([running, !checked.values]))),
    isNamed: name !== undefined,
    isLone: command?.isLone === true,
    prefix,
    filter: filterOf(include, patterns, command?.disabled),
    excludesServed: filterOf(
      undefined,
      command?.rules.map(({ spellings }) => spellings[0]!)
    ).excludes,
    rules,
    pins,
    keepsPins: command?.keepsPins === true,
    policy,
    authorize: command?.authorize
  }
})
