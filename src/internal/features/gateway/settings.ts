/** The target and the options of a mount, checked once. */
import type * as Duration from "effect/Duration"
import * as Effect from "effect/Effect"
import { InvalidConfig } from "../../../Errors.ts"
import { count, millis } from "../../base/bounds.ts"
import { isObject, objectOrEmpty } from "../../base/json.ts"
import { checkOptions, type Types } from "../../base/options.ts"
import { type Filter, filterOf } from "../../server/catalog/filter.ts"
import { type Policy, policyTypes } from "../options.ts"
import type { Target } from "../../client/target.ts"
import { Exclusion, type Rule } from "./exclusions.ts"

/** The options of `Gateway.mount`. Tool options, such as `timeout`, apply to each of the other server's tools. */
export interface Options<R = never> extends Policy<R> {
  /** The other server's name in the log. The default is its command, or the host of its URL. */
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
  /** How many callers may have their own process at once. The default is 16. Connections to a URL do not count. */
  readonly maxProcesses?: number | undefined
  /**
   * How long a caller's process may go unused before it is stopped. By default it stays until another caller needs its
   * place, or with `isolation: "caller"` for 10 minutes.
   */
  readonly idleTimeout?: Duration.Input | undefined
}

/** What the command leaves out, in the place of `exclude`. */
export interface Omitted {
  /** The patterns of its flags, which also match the names that clients see. */
  readonly rules: ReadonlyArray<Rule>
  /** A host's own list, which may name tools that are gone. */
  readonly disabled: ReadonlyArray<string>
}

export interface Settings {
  readonly name: string
  readonly prefix: string
  readonly filter: Filter
  /** Whether a tool or a prompt is left out by the name under which it would be served. */
  readonly excludesServed: (name: string) => boolean
  readonly rules: ReadonlyArray<Rule>
  readonly isolation: Options["isolation"]
  readonly roots: boolean
  /** Undefined for a URL. */
  readonly maxProcesses: number | undefined
  readonly idleMillis: number
  readonly policy: Policy<unknown>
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
  ...policyTypes
}

export const owner = "Gateway.mount"

const invalid = (field: string, problem: string): InvalidConfig =>
  new InvalidConfig({ field: `${owner}.${field}`, problem })

const checkTexts = (given: object, fields: ReadonlyArray<string>): Effect.Effect<void, InvalidConfig> => {
  const isTexts = (field: string): boolean =>
    Object.values(objectOrEmpty(given)[field] ?? []).every((value) => typeof value === "string")
  const wrong = fields.find((field) => !isTexts(field))
  return wrong === undefined ? Effect.void : invalid(wrong, "must hold only strings")
}

/** Gives a name for the log, without the arguments, path or query, any of which may hold a secret. */
const checkTarget = Effect.fnUntraced(function* (target: Target) {
  if (!isObject(target))
    return yield* new InvalidConfig({ field: owner, problem: "takes { command } or { url } first" })
  yield* checkOptions(
    target,
    "url" in target
      ? { url: "other", headers: "object" }
      : { command: "string", args: "array", env: "object", cwd: "string" },
    owner
  )
  yield* checkTexts(target, ["args", "env", "headers"])
  if (!("url" in target))
    return target.command ? String(target.command) : yield* invalid("command", "is needed, or url")
  const url = URL.canParse(String(target.url)) ? new URL(String(target.url)) : undefined
  if (url?.protocol === "http:" || url?.protocol === "https:") return url.host
  return yield* invalid("url", "must be an http or https URL")
})

export const settingsOf: (
  target: Target,
  options: Options<unknown>,
  hasOneClient: boolean,
  omitted?: Omitted
) => Effect.Effect<Settings, InvalidConfig> = Effect.fnUntraced(function* (
  target: Target,
  options: Options<unknown>,
  hasOneClient: boolean,
  omitted?: Omitted
) {
  const place = yield* checkTarget(target)
  yield* checkOptions(options, types, owner)
  yield* checkTexts(options, ["include", "exclude"])
  const { name, prefix = "", include, exclude = [], isolation, roots, maxProcesses, idleTimeout, ...policy } = options
  if (!/^[\w.-]{0,64}$/.test(prefix)) {
    return yield* invalid("prefix", "must be at most 64 letters, digits, underscores, hyphens and dots")
  }
  if (isolation !== undefined && isolation !== "caller" && isolation !== "shared")
    return yield* invalid("isolation", 'must be "caller" or "shared"')
  const rules = omitted?.rules ?? exclude.map((pattern) => new Exclusion("exclude", pattern).rule([pattern], true))
  const patterns = rules.flatMap(({ spellings }) => spellings)
  const processes = yield* count(`${owner}.maxProcesses`, maxProcesses, 16)
  return {
    name: name ?? place,
    prefix,
    filter: filterOf(include, patterns, omitted?.disabled),
    excludesServed: filterOf(
      undefined,
      omitted?.rules.map(({ spellings }) => spellings[0]!)
    ).excludes,
    rules,
    isolation: hasOneClient ? "shared" : isolation,
    roots: roots ?? hasOneClient,
    maxProcesses: "url" in target ? undefined : processes,
    idleMillis: yield* millis(
      `${owner}.idleTimeout`,
      idleTimeout,
      isolation === "caller" ? 600_000 : Number.POSITIVE_INFINITY
    ),
    policy
  }
})
