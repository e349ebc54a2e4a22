/**
 * Restates Swagger 2.0 in the terms of OpenAPI 3, as far as tools read it. `definitions` stay where they are, so references need
 * no change.
 */
import { arrayOrEmpty } from "../../base/arrays.ts"
import { isObject, type JsonObject, objectOrEmpty } from "../../base/json.ts"
import { weigh } from "../../schema/effort.ts"
import type { Node } from "../../schema/keywords.ts"
import { mapSchema } from "../../schema/publish.ts"
import { followed, type Located } from "./place.ts"
import { methods } from "./routes.ts"

const mapValues = (object: unknown, change: (value: unknown) => unknown): JsonObject =>
  Object.fromEntries(Object.entries(objectOrEmpty(object)).map(([key, value]) => [key, change(value)]))

/** Documents give what Swagger lacks as extensions, such as `x-nullable`. */
const withExtensions = (node: JsonObject, names: string): Node => ({
  ...node,
  ...Object.fromEntries(names.split(" ").flatMap((name) => (`x-${name}` in node ? [[name, node[`x-${name}`]]] : [])))
})

const schemaOf = (given: unknown): JsonObject =>
  mapSchema(objectOrEmpty(given), (node) => {
    const { "x-required": more, ...rest } = withExtensions(node, "nullable anyOf oneOf not")
    // The branches in an extension have not been visited.
    for (const union of ["anyOf", "oneOf"])
      if (`x-${union}` in node) rest[union] = arrayOrEmpty(rest[union]).map(schemaOf)
    return Array.isArray(more) ? { ...rest, required: [...arrayOrEmpty(rest.required), ...more] } : rest
  })

/** A parameter has the keywords of its schema among its own fields. */
const valueOf = (parameter: JsonObject): JsonObject => {
  const { required: _required, description: _description, deprecated: _deprecated, schema, ...keywords } = parameter
  return schemaOf({ ...(isObject(schema) ? schema : { type: "string" }), ...keywords })
}

/** OpenAPI 3 has no style for some of the formats. */
const formatOf = ({ type, collectionFormat }: JsonObject): JsonObject =>
  type === "array" ? { "x-collectionFormat": collectionFormat ?? "csv" } : {}

const parametersIn = (owner: Located): Array<JsonObject> =>
  owner
    .expect("object")
    .at("parameters")
    .children("array")
    .map((given) => {
      const { fields } = followed(given.expect("object"))
      owner.countReads(weigh(fields))
      return withExtensions(fields, "deprecated")
    })

const isInBody = (parameter: JsonObject): boolean => parameter.in === "body" || parameter.in === "formData"

const outsideBody = (parameters: ReadonlyArray<JsonObject>): Array<JsonObject> =>
  parameters
    .filter((one) => !isInBody(one))
    .map((one) => ({ ...one, ...formatOf(one), schema: valueOf({ ...one, example: undefined, "x-nullable": false }) }))

const contentOf = (types: ReadonlyArray<string>, schema?: JsonObject): JsonObject =>
  Object.fromEntries(types.map((type) => [type, { schema }]))

const bodyOf = (parameters: ReadonlyArray<JsonObject>, consumes: ReadonlyArray<string>): JsonObject | undefined => {
  const body = parameters.filter((one) => one.in === "body").at(-1)
  if (body !== undefined) {
    const types = consumes.length > 0 ? consumes : ["application/json"]
    return { description: body.description, required: body.required, content: contentOf(types, schemaOf(body.schema)) }
  }
  const fields = [...new Map(parameters.filter(isInBody).map((one) => [String(one.name), one]))]
  if (fields.length === 0) return undefined
  const required = fields.flatMap(([name, field]) => (field.required === true ? [name] : []))
  const properties = fields.map(([name, field]) => [
    name,
    { ...valueOf(withExtensions(field, "example")), ...formatOf(field), description: field.description }
  ])
  const takes = (type: string): boolean => consumes.some((one) => one.startsWith(type))
  const [multipart, form] = ["multipart/form-data", "application/x-www-form-urlencoded"]
  const isMultipart = takes(multipart) || (!takes(form) && fields.some(([, field]) => field.type === "file"))
  const schema = {
    type: "object",
    properties: Object.fromEntries(properties),
    ...(required.length > 0 && { required })
  }
  return { required: required.length > 0, content: contentOf([isMultipart ? multipart : form], schema) }
}

const serversOf = (root: Located, schemes: unknown): Array<JsonObject> => {
  const template = root.at("x-ms-parameterized-host")
  const host = root.at("host").text ?? template.at("hostTemplate").text
  const path = root.at("basePath").text
  if (host === undefined) return path === undefined ? [] : [{ url: path }]
  const variables = Object.fromEntries(
    parametersIn(template).map((one) => [String(one.name), { default: one.default ?? arrayOrEmpty(one.enum)[0] }])
  )
  const named = ["http", "https"].filter((scheme) => arrayOrEmpty(schemes).includes(scheme))
  const starts =
    host.includes("://") || template.fields.useSchemePrefix === false ? [""] : named.map((one) => `${one}://`)
  const rest = host + (path ?? "").replace(/\/$/, "")
  return (starts.length > 0 ? starts : ["//"]).map((start) => ({ url: start + rest, variables }))
}

const operationOf = (place: Located, shared: ReadonlyArray<JsonObject>, root: Located): JsonObject => {
  const { fields } = place
  const typesUnder = (key: string): Array<string> => {
    const types = [fields[key] ?? root.fields[key]].flat()
    root.countReads(types.length)
    return types.filter((type) => typeof type === "string")
  }
  const responseOf = (status: string): JsonObject => {
    const response = followed(place.at("responses").at(status)).fields
    const produces = typesUnder("produces")
    const types = isObject(response.schema) ? (produces.length > 0 ? produces : ["*/*"]) : []
    return { ...response, content: contentOf([...types, ...Object.keys(objectOrEmpty(response.examples))]) }
  }
  const own = parametersIn(place)
  root.countReads(weigh(shared))
  return withExtensions(
    {
      ...fields,
      ...(arrayOrEmpty(fields.schemes).length > 0 && { servers: serversOf(root, fields.schemes) }),
      parameters: outsideBody(own),
      requestBody: bodyOf([...shared, ...own], typesUnder("consumes")),
      responses: Object.fromEntries(Object.keys(objectOrEmpty(fields.responses)).map((key) => [key, responseOf(key)]))
    },
    "servers"
  )
}

const pathOf = (given: Located, root: Located): JsonObject => {
  const owners = [...new Set([followed(given), given])]
  const shared = owners.flatMap(parametersIn)
  const operations = owners
    .flatMap((owner) => owner.children("object"))
    .filter(({ key }) => methods.has(key))
    .map((one) => [one.key, one.value === null ? undefined : operationOf(followed(one), shared, root)])
  const fields = withExtensions(owners[0]!.fields, "summary description servers")
  return { ...fields, ...Object.fromEntries(operations), parameters: outsideBody(shared) }
}

export const upgradeSwagger = (root: Located): JsonObject => {
  const { fields } = root
  const paths = root.at("paths").children("object")
  return withExtensions(
    {
      ...fields,
      servers: serversOf(root, fields.schemes),
      definitions: mapValues(fields.definitions, schemaOf),
      paths: Object.fromEntries(paths.map((one) => [one.key, one.key.startsWith("x-") ? one.value : pathOf(one, root)]))
    },
    "servers"
  )
}
