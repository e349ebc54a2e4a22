/** The declarations that a module's types are made of, read from the built `.d.ts` files. */
import { readFileSync } from "node:fs"
import { dirname, join } from "node:path"

const declared = /^(?:export )?(?:declare )?(?:abstract )?(?:const|function|class|interface|type) (\w+)/

/** A file's top-level statements without comments, and where each name that it takes from our own files comes from. */
const parse = (file: string) => {
  const statements = readFileSync(file, "utf8")
    .replace(/^ *\/\*\*[^]*?\*\/\n/gm, "")
    .split(/\n(?=[a-z])/)
    .map((statement) => statement.trim())
  const pathOf = (from: string) => join(dirname(file), from.replace(/\.[jt]s$/, ".d.ts"))
  const origins = new Map()
  for (const statement of statements) {
    const [, names, from] = /^(?:import|export)(?: type)? \{(.*)\} from "(\..*)"/.exec(statement) ?? []
    for (const name of names?.split(",") ?? []) {
      const [original, local = original] = name
        .replace(/\btype /, "")
        .trim()
        .split(" as ")
      origins.set(local, [pathOf(from), original])
    }
    const [, namespace, module] = /^import(?: type)? \* as (\w+) from "(\..*)"/.exec(statement) ?? []
    if (namespace !== undefined) origins.set(namespace, [pathOf(module)])
  }
  return { statements, origins }
}

export const exportsOf = (file: string): Array<string> => {
  const names = parse(file).statements.flatMap((statement) => {
    if (!statement.startsWith("export")) return []
    const listed = /^export(?: type)? \{(.*)\}/.exec(statement)?.[1]
    return (
      listed?.match(/\w+(?=\s*(?:,|$))/g) ??
      (declared.exec(statement) ?? /^export \* as (\w+)/.exec(statement))?.[1] ??
      []
    )
  })
  return [...new Set(names)].sort()
}

/** The declarations of some names, and of everything of ours that they mention. `seen` keeps each from repeating. */
export const declarationsOf = (file: string, names: Array<string>, seen: Set<string>): Array<string> => {
  const { statements, origins } = parse(file)
  return names.flatMap((mention) => {
    const [name, member] = mention.split(".")
    const [origin, original = member] = origins.get(name) ?? []
    if (origin !== undefined) return original === undefined ? [] : declarationsOf(origin, [original], seen)
    if (seen.has(`${file} ${name}`)) return []
    seen.add(`${file} ${name}`)
    const own = statements.filter((statement) => declared.exec(statement)?.[1] === name)
    const mentions =
      own
        .join("\n")
        .replace(/"[^"]*"|\w+\??(?=:)/g, "")
        .match(/\b[A-Za-z]\w*(?:\.\w+)?/g) ?? []
    return own.length === 0
      ? []
      : [...own.map((text) => text.replace(/^(?:export )?(?:declare )?/, "")), ...declarationsOf(file, mentions, seen)]
  })
}
