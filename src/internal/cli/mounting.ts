/** Makes the item for each of the proxy's servers, from its flags and from what a config file says of that server. */
import type * as Gateway from "../../Gateway.ts"
import type { Authorize } from "../client/http/remote.ts"
import type { Target } from "../client/target.ts"
import { Exclusion } from "../features/gateway/exclusions.ts"
import { sourceOf } from "../features/gateway/source.ts"
import { filterOf } from "../server/catalog/filter.ts"
import type { Source } from "../server/catalog/source.ts"
import type { Upstream } from "./config/read.ts"
import { includedBy, ruleMaker, spellingsOf } from "./patterns.ts"

/** What the command line says of every server. */
export interface ForAll {
  readonly options: Pick<
    Gateway.Options,
    "isolation" | "replay" | "roots" | "maxProcesses" | "timeout" | "limits" | "pins"
  >
  readonly prefix?: string
  readonly include?: ReadonlyArray<string> | undefined
  readonly exclude?: ReadonlyArray<string> | undefined
  /** For a proxy that signs in to its servers as the user who has started it. */
  readonly signingIn?: ((target: Target) => Authorize | undefined) | undefined
  /** Applies pins, and records none. */
  readonly keepsPins?: boolean
}

/** `names` are those of all servers, the disabled ones too. */
export type Mounter = (upstream: Upstream, names: ReadonlyArray<string | undefined>) => Source

export const withoutUndefined = <O extends object>(options: O): O =>
  Object.fromEntries(Object.entries(options).filter(([, value]) => value !== undefined)) as O

interface Patterns {
  readonly include: ReadonlyArray<string> | undefined
  /** The spellings of each pattern, beginning with the one that is written. */
  readonly exclude: ReadonlyArray<ReadonlyArray<string>>
}

/** The patterns of a server's own entry, as they apply to its own names. `prefix` is that of the flag. */
export const patternsOf = (upstream: Upstream, prefix: string): Patterns => {
  const { include, exclude = [] } = upstream.options ?? {}
  return {
    include: upstream.include ?? include?.flatMap((pattern) => includedBy(pattern, prefix, upstream)),
    exclude: exclude.map((pattern) => spellingsOf(pattern, upstream.prefix ?? "", upstream.name))
  }
}

/** What a server's own entry says wins over a flag, and both of their patterns apply. */
export const mounter = ({ options, prefix = "", include, exclude = [], signingIn, keepsPins }: ForAll): Mounter => {
  const rulesFor = ruleMaker(exclude, prefix)
  return (upstream, names) => {
    const { name, target, options: own = {} } = upstream
    const ofFlags = include?.flatMap((pattern) => includedBy(pattern, prefix, upstream))
    const ofFile = patternsOf(upstream, prefix)
    const differsByCaller = "oauth" in target || Object.values(target).some((value) => typeof value === "function")
    const ownRules = ofFile.exclude.map((spellings) =>
      new Exclusion("exclude", spellings[0]!, differsByCaller).rule(spellings, true)
    )
    return sourceOf(
      target,
      {
        ...options,
        // A user's own token cannot go over a connection that all share.
        ...(differsByCaller && { isolation: undefined }),
        ...withoutUndefined(own),
        name,
        prefix: prefix + (upstream.prefix ?? ""),
        include: ofFile.include?.filter(filterOf(ofFlags).allows) ?? ofFlags,
        exclude: undefined
      },
      {
        rules: [...rulesFor(name, names), ...ownRules],
        disabled: upstream.exclude,
        isLone: upstream.prefix === undefined,
        authorize: differsByCaller ? undefined : signingIn?.(target as Target),
        keepsPins
      }
    )
  }
}
