/** Reads the built `.d.ts` files: each declaration with its doc comment, its fields and the types that it mentions. */
import { readFileSync } from "node:fs"
import { dirname, join } from "node:path"

const declared = /^(?:export )?(?:declare )?(?:abstract )?(const|function|class|interface|type) (\w+)/
const comment = String.raw`/\*\*(?:(?!\*/)[^])*\*/`
const statement = new RegExp(String.raw`^(?:(${comment})\n)?([a-z].*(?:\n[ }].*)*)`, "gm")
const field = new RegExp(String.raw`^(?: +(${comment})\n)?( +)(?:readonly |get )?(\w+)(?:\(\))?(\??): (.*)`, "gm")

/** A doc comment as its description and the code of its `@example` tags. */
export const docOf = (text = "") => {
  const [description, ...examples] = text
    .replace(/^\/\*\*|\*\/$/g, "")
    .replace(/^ *\* ?/gm, "")
    .split(/^@example\b/m)
  return {
    description: description.trim(),
    examples: examples.map((example) => example.replace(/^```.*/gm, "").trim()).filter(Boolean)
  }
}

/** The fields of a declaration. The compiler indents each level by four spaces, so deeper ones are parts of a field. */
const fieldsIn = (text) =>
  [...text.matchAll(field)]
    .filter(([, , indent, , , type]) => indent.length === 4 && type !== "undefined;")
    .map(([, doc, , name, optional]) => ({ name, optional: optional === "?", description: docOf(doc).description }))

const read = (file) => {
  const declarations = new Map()
  const origins = new Map()
  const exported = new Set()
  for (const [, doc, text] of readFileSync(file, "utf8").matchAll(statement)) {
    const [, kind, name] = declared.exec(text) ?? []
    if (name !== undefined) {
      // Overloads share a name, and so do a service's key and its interface.
      const parts = declarations.get(name)?.parts ?? []
      const code = text.replace(new RegExp(`^ *${comment}\\n`, "gm"), "").replace(/^(?:export )?(?:declare )?/, "")
      parts.push({ kind, code, fields: fieldsIn(text), ...docOf(doc) })
      declarations.set(name, { name, file, parts })
      if (text.startsWith("export")) exported.add(name)
      continue
    }
    const from = /from "(\..*)\.[jt]s"/.exec(text)?.[1]
    const origin = from && join(dirname(file), `${from}.d.ts`)
    const namespace = /\* as (\w+)/.exec(text)?.[1]
    if (namespace && origin) origins.set(namespace, [origin])
    for (const entry of /\{(.*)\}/.exec(text)?.[1].match(/\w[\w ]*\w|\w/g) ?? []) {
      const [original, local = original] = entry.replace(/^type /, "").split(" as ")
      if (origin) origins.set(local, [origin, original])
      if (text.startsWith("export")) exported.add(local)
    }
  }
  return { declarations, origins, exported }
}

/** A reader that parses each file once, so that a declaration is the same object wherever it is mentioned. */
export const makeReader = () => {
  const files = new Map()
  const parse = (file) => files.get(file) ?? files.set(file, read(file)).get(file)

  const resolve = (file, mention) => {
    const { declarations, origins } = parse(file)
    const [name, member] = mention.split(".")
    const [origin, original = member] = origins.get(name) ?? []
    return declarations.get(name) ?? (origin && original && resolve(origin, original))
  }

  const exportsOf = (file) =>
    [...parse(file).exported].map((name) => {
      const declaration = resolve(file, name)
      if (!declaration) throw new Error(`Cannot find the declaration of ${name} in ${file}`)
      return [name, declaration]
    })

  const mentionsOf = (declaration) => {
    const code = declaration.parts.map((part) => part.code).join("\n")
    const names = code.replace(/"[^"]*"|\w+\??(?=:)/g, "").match(/\b[A-Za-z]\w*(?:\.\w+)?/g)
    const found = new Set(names.map((name) => resolve(declaration.file, name)))
    return [...found].filter((other) => other && other !== declaration)
  }

  /** Its own fields, and then those of the interfaces that it extends. */
  const fieldsOf = ({ file, parts }) => {
    const all = parts.flatMap(({ kind, code, fields }) => {
      const heritage = kind === "interface" ? (/^interface \w+(?:<.*?>)? extends (.*) \{/.exec(code)?.[1] ?? "") : ""
      const bases = heritage.matchAll(/(Omit|Pick)<([\w.]+)(?:<.*?>)?, (.*?)>|([\w.]+)(?:<.*?>)?/g)
      const inherited = [...bases].flatMap(([, filter, filtered, keys = "", whole]) => {
        const base = resolve(file, filtered ?? whole)
        return base ? fieldsOf(base).filter(({ name }) => keys.includes(`"${name}"`) === (filter === "Pick")) : []
      })
      return [...fields, ...inherited]
    })
    return all.filter(({ name }, index) => all.findIndex((other) => other.name === name) === index)
  }

  return { exportsOf, mentionsOf, fieldsOf }
}
