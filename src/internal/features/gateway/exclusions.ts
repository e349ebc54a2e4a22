/** A pattern of `exclude` that matches nothing is a slip, which would leave the item that it was meant for open. */
import { quote } from "../../base/json.ts"
import { unmatched, unmatchedError } from "../../server/catalog/filter.ts"
import type { UpstreamLog } from "./log.ts"

/** A pattern, as it applies to one upstream. */
export interface Rule {
  readonly exclusion: Exclusion
  /** The pattern, and what remains of it without the upstream's prefix. */
  readonly spellings: ReadonlyArray<string>
  /** Whether the upstream is withheld until the pattern has matched. */
  readonly guards: boolean
}

/** What an upstream has listed, before any filter. */
export interface Listed {
  readonly names: ReadonlyArray<string>
  readonly templates: ReadonlyArray<string>
}

interface Finding {
  readonly matches: boolean
  /** Whether the upstream has items, and the pattern may be meant for one of them. */
  readonly isAtStake: boolean
  readonly hasListed: boolean
  readonly log: UpstreamLog
}

/** No list has the URIs of a template, so a pattern for some of them is known by how it begins. */
const mayFit = (pattern: string, template: string): boolean => {
  const [own, theirs] = [pattern.split("*")[0]!.toUpperCase(), template.split("{")[0]!.toUpperCase()]
  return own.includes(":") && (own.startsWith(theirs) || (pattern.includes("*") && theirs.startsWith(own)))
}

const hits = (pattern: string, { names, templates }: Listed): boolean =>
  unmatched([pattern], names).length === 0 || templates.some((template) => mayFit(pattern, template))

/** One pattern. That of a flag applies to several upstreams, and need only match in one of them. */
export class Exclusion {
  /** Once it has, the upstreams are served for good. */
  hasMatched: boolean
  readonly #differsByCaller: boolean
  readonly #field: string
  readonly #pattern: string
  /** What the lists of each upstream have, or undefined while they are on their way. */
  readonly #findings = new Map<Rule, Finding | undefined>()
  #reported: string | undefined

  /** `field` is the option or the flag that has the pattern. Where lists differ by caller, no list shows it to be a slip. */
  constructor(field: string, pattern: string, differsByCaller = false) {
    this.hasMatched = this.#differsByCaller = differsByCaller
    this.#field = field
    this.#pattern = pattern
  }

  get problem(): string {
    const isAwaited = [...this.#findings].some(([{ guards }, finding]) => guards && finding?.hasListed === false)
    return isAwaited
      ? `${this.#field} has ${quote(this.#pattern)}, which matches nothing in the servers that have started. ` +
          "If it is meant for another, begin it with that server's name and an underscore"
      : unmatchedError(this.#field, [this.#pattern]).message
  }

  /** Applies it to one more upstream. */
  rule(spellings: ReadonlyArray<string>, guards: boolean): Rule {
    const rule = { exclusion: this, spellings, guards }
    this.#findings.set(rule, undefined)
    return rule
  }

  /** A match counts at once. A miss counts only if `isFinal`, which says that no more of the lists is waited for. */
  judge(rule: Rule, listed: Listed | undefined, isFinal: boolean, log: UpstreamLog): void {
    const matches = listed !== undefined && rule.spellings.some((pattern) => hits(pattern, listed))
    if (!matches && !isFinal) return
    this.hasMatched ||= matches
    this.#findings.set(rule, {
      matches,
      isAtStake: rule.guards && Boolean(listed?.names.length),
      hasListed: listed !== undefined,
      log
    })
    const findings = [...this.#findings.values()]
    if (findings.some((finding) => finding?.matches)) this.#reported = undefined
    else if (this.#reported !== this.problem && findings.every((finding) => finding !== undefined)) {
      for (const finding of findings.filter(({ isAtStake }) => isAtStake)) {
        this.#reported = this.problem
        if (this.#differsByCaller) finding.log.fold("exclude", `has a caller for whom ${this.problem}`)
        else if (this.hasMatched) finding.log.warn(`has changed its lists, and ${this.problem}`)
        else finding.log.error(`is not served, since ${this.problem}`)
      }
    }
  }
}
