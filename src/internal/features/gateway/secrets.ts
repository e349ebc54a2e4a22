/** The secrets among what an upstream is given. It may repeat them on its stderr, in an error or in a definition. */
import { distinctLength } from "../../base/redact.ts"
import { namesSecret } from "../../base/secrets.ts"
import type { Target } from "../../client/target.ts"
import type { Values } from "./target.ts"

type Named = readonly [name: string, value: string]

/** The headers or variables of a target, with those that a call has given. */
export const valuesIn = (target: Target, values: Values | undefined): Array<Named> =>
  Object.entries({ ...("url" in target && target.headers), ...("command" in target && target.env), ...values })

const argumentsIn = (args: ReadonlyArray<string>): Array<Named> =>
  args.map((arg, index) => {
    const [, name, value] = /^([\w-]+)(?:=|: *(?!\/\/))(.+)$/s.exec(arg) ?? []
    return value === undefined ? [/^-[^=]+$/.exec(args[index - 1] ?? "")?.[0] ?? "", arg] : [name!, value]
  })

const partsOfUrl = (text: string): Array<Named> => {
  if (!text.includes("://") || !URL.canParse(text)) return []
  const { password, pathname, searchParams } = new URL(text)
  const hidden = [password, ...pathname.split("/").filter(({ length }) => length >= 16)]
  // A server prints a password as it was meant, and the decoder of queries never throws.
  const decoded = new URLSearchParams(`p=${password.replace(/[+&]/g, encodeURIComponent)}`).get("p")!
  return [...searchParams, ...[...hidden, decoded].map((part): Named => ["secret", part])]
}

/** A server may repeat a header without its scheme, and stderr comes in lines. */
export const spellingsOf = (value: string): Array<string> => [
  ...new Set([value, value.replace(/^[\w-]+ +(?=\S{4})/, ""), ...value.split(/\s*\n\s*/)].filter(Boolean))
]

/** What has the name of a secret or the look of a key, in any URL too. One shorter than `least` would be found by chance. */
export const secretsOf = (target: Target, values?: Values, least: number = distinctLength): Array<string> => {
  const given: Array<Named> = [
    ...valuesIn(target, values),
    ...("url" in target ? [["", String(target.url)] as const] : []),
    ...("command" in target ? argumentsIn(target.args ?? []) : [])
  ]
  return [...given, ...given.flatMap(([, value]) => partsOfUrl(value))]
    .flatMap(([name, value]) => [
      ...(namesSecret(name) || /key$/i.test(name) ? spellingsOf(value) : []),
      ...(value.match(/\w{20,}/g) ?? []).filter((word) => /\d/.test(word))
    ])
    .filter((secret) => secret.length >= least)
}
