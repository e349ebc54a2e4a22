/** An operation's parameters, as arguments of its tool. */
import { arrayOrEmpty } from "../../base/arrays.ts"
import { holdsUnsafeNumber, type JsonObject, own, quote } from "../../base/json.ts"
import { withSuffix } from "../../base/names.ts"
import { isHeaderName } from "../../protocol/headers.ts"
import { isReservedHeader, type Parameter, type Serialization, type Style } from "./operation.ts"
import { membersOf, partsOf } from "./parts.ts"
import type { Located } from "./place.ts"
import type { Schemas } from "./schemas.ts"

export interface Argument {
  readonly name: string
  readonly schema: JsonObject
  readonly required: boolean
}

/** The first of each is the default. */
const styles: Readonly<Record<Parameter["in"], ReadonlyArray<Style>>> = {
  path: ["simple", "label", "matrix"],
  query: ["form", "spaceDelimited", "pipeDelimited", "deepObject"],
  querystring: ["form"],
  header: ["simple"],
  cookie: ["form"]
}

const swaggerStyles: JsonObject = { ssv: "spaceDelimited", tsv: "tabDelimited", pipes: "pipeDelimited" }

/** OpenAPI says to ignore a parameter that is one of these headers. */
const ignoredHeader = /^(?:accept|content-type|authorization)$/i

export const serializationOf = (fields: JsonObject, where: Parameter["in"]): Serialization => {
  const format = fields["x-collectionFormat"]
  const usual = styles[where][0]!
  if (typeof format === "string") {
    return { style: (own(swaggerStyles, format) as Style | undefined) ?? usual, explode: format === "multi" }
  }
  const style = styles[where].find((each) => each === fields.style) ?? usual
  const explode = typeof fields.explode === "boolean" ? fields.explode : style === "form" || style === "deepObject"
  return { style, explode }
}

interface Declared {
  readonly name: string
  readonly in: Parameter["in"]
  readonly place: Located
}

const declaredAt = (given: Located): Declared => {
  const place = given.resolved().expect("object")
  const name = typeof place.fields.name === "number" ? String(place.fields.name) : place.at("name").text
  const where = place.at("in").text ?? ""
  if (name === undefined) throw place.fault("a parameter needs a name")
  if (!Object.hasOwn(styles, where)) throw place.at("in").fault("must be one of path, query, header and cookie")
  if (where === "header" && !isHeaderName(name)) throw place.fault(`${quote(name)} is no header name`)
  return { name, in: where as Parameter["in"], place }
}

/** An operation's own parameter takes the place of its path's. A variable of the path that nothing declares is a text. */
const declaredFor = (path: string, owners: ReadonlyArray<Located>): Array<Declared> => {
  const written = owners.flatMap((owner) => owner.at("parameters").children("array").map(declaredAt))
  const inQuery = new Set(written.filter((each) => each.in === "query").map(({ name }) => name))
  // In `/search?q={q}`, a query parameter `q` sends itself.
  const template = path.replace(/(?<=[?&])([^?&={}]+)=\{\1\}/g, (pair, name: string) => (inQuery.has(name) ? "" : pair))
  const variables = new Set([...template.matchAll(/\{([^{}]+)\}/g)].map(([, name]) => name!))
  const all = [
    ...[...variables].map((name): Declared => ({ name, in: "path", place: owners[0]!.at("parameters").at("-") })),
    ...written
  ].filter((each) => each.in !== "path" || variables.has(each.name))
  const keyOf = (each: Declared): string => `${each.in} ${each.in === "header" ? each.name.toLowerCase() : each.name}`
  return [...new Map(all.map((each) => [keyOf(each), each])).values()]
}

export const described = (schema: JsonObject, place: Located): JsonObject => {
  const description = place.at("description").text
  return {
    ...schema,
    ...(description && { description }),
    ...(place.fields.deprecated === true && { deprecated: true })
  }
}

const maxNameLength = 64
const signs: JsonObject = { "<": "_lt", ">": "_gt", "<=": "_lte", ">=": "_gte" }

/** The APIs of models refuse a tool if the name of an argument has any other character, as `page[size]` has. */
const argumentFor = (name: string): string => {
  const spelled = name.replace(/[<>]=?/g, (sign) => signs[sign] as string)
  const plain = /^[\w.-]+$/.test(name) ? name : (spelled.match(/[\w.-]+/g) ?? ["value"]).join("_")
  return plain.length > maxNameLength ? withSuffix(plain, name, maxNameLength) : plain
}

/** The value of a required parameter that has a default, or can have only one. Part of a path names a record, and is never guessed. */
const fallbackOf = ({ in: where, place }: Declared): unknown => {
  if (where === "path" || place.fields.required !== true) return undefined
  const values = partsOf(place.at("schema"), ["allOf"]).map(({ fields }) => {
    const [only, another] = arrayOrEmpty(fields.enum)
    return fields.default ?? fields.const ?? (another === undefined ? only : undefined)
  })
  const value = values.find((each) => each !== undefined && each !== null && each !== "")
  // YAML reads the version 1.0 as the number 1, and parsing rounds a large integer.
  const isText = partsOf(place.at("schema")).some(({ fields }) => fields.type === "string")
  return holdsUnsafeNumber([value]) || (isText && typeof value === "number") ? undefined : value
}

export const parametersOf = (
  path: string,
  owners: ReadonlyArray<Located>,
  {
    schemas,
    preset,
    query,
    hasBody
  }: { schemas: Schemas; preset: ReadonlySet<string>; query: URLSearchParams; hasBody: boolean }
): Array<readonly [Parameter, Argument]> => {
  const isGiven = ({ name, in: where }: Declared): boolean =>
    where === "header" &&
    (ignoredHeader.test(name) ||
      isReservedHeader(name) ||
      [name, name.replaceAll("_", "-")].some((each) => preset.has(each.toLowerCase())))
  const declared = declaredFor(path, owners).filter(
    (each) => !isGiven(each) && !(each.in === "query" && query.has(each.name))
  )
  const names = new Set(declared.map(({ name }) => name))
  const taken = new Set(hasBody ? ["__proto__", "body"] : ["__proto__"])
  return declared.map((each) => {
    const { name, in: where, place } = each
    let argument = argumentFor(name)
    while (taken.has(argument) || (argument !== name && names.has(argument)))
      argument = argumentFor(`${where}_${argument}`)
    taken.add(argument)
    const [content] = place.at("content").children("object")
    const schema =
      place.value === undefined ? { type: "string" } : schemas.convert((content?.resolved() ?? place).at("schema"))
    const members = membersOf(place.at("schema"))
    const fallback = fallbackOf(each)
    const required = where === "path" || (place.fields.required === true && fallback === undefined)
    const shown = described(schema, place)
    // The description may speak of the parameter by its own name, and nothing else says what that was.
    const isRespelled = argumentFor(name) !== name
    const description =
      isRespelled && `${shown.description ? `${shown.description as string}\n\n` : ""}It is sent as ${name}.`
    return [
      {
        name,
        argument,
        in: where,
        ...serializationOf(place.fields, where),
        contentType: content?.key,
        members,
        fallback
      },
      { name: argument, schema: description ? { ...shown, description } : shown, required }
    ]
  })
}
