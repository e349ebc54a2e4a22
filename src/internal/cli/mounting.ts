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

/** What a server's own entry says wins over a flag, and both of their patterns apply. */
export const mounter = ({ options, prefix = "", include, exclude = [], signingIn, keepsPins }: ForAll): Mounter => {
  const rulesFor = ruleMaker(exclude, prefix)
  return (upstream, names) => {
    const { name, target, options: { include: ownInclude, exclude: ownExclude = [], ...own } = {} } = upstream
    const ofFlags = include?.flatMap((pattern) => includedBy(pattern, prefix, upstream))
    const ofFile = upstream.include ?? ownInclude?.flatMap((pattern) => includedBy(pattern, prefix, upstream))
    const differsByCaller = "oauth" in target || Object.values(target).some((value) => typeof value === "function")
    const ownRules = ownExclude.map((pattern) =>
      new Exclusion("exclude", pattern, differsByCaller).rule(spellingsOf(pattern, upstream.prefix ?? "", name), true)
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
        include: ofFile?.filter(filterOf(ofFlags).allows) ?? ofFlags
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
