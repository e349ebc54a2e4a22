/** An operation's request body, as the argument `body`. */
import { type JsonObject, quote } from "../../base/json.ts"
import { isBinary } from "./keywords.ts"
import type { Body, Field } from "./operation.ts"
import { type Argument, described, serializationOf } from "./parameters.ts"
import { partsOf, propertiesOf } from "./parts.ts"
import type { Located } from "./place.ts"
import type { Schemas } from "./schemas.ts"

/** In the order in which they are preferred. */
const kinds: ReadonlyArray<readonly [Body["kind"], RegExp]> = [
  ["json", /^(?:\w+\/(?:[^;]*\+)?json|\*\/\*|application\/\*)\s*(?:;|$)/i],
  ["form", /^application\/x-www-form-urlencoded/i],
  ["multipart", /^multipart\/form-data/i],
  ["text", /^text\/|[/+-](?:xml|yaml|ndjson|jsonl|graphql|sql|javascript)\s*(?:;|$)/i],
  ["binary", /^/]
]

const inPlaceOfWildcard: Partial<Record<Body["kind"], string>> = { json: "application/json", text: "text/plain" }

const holdsBytes = (schema: Located): boolean =>
  partsOf(schema).some((part) => [part, ...partsOf(part.at("items"))].some(({ fields }) => isBinary(fields)))

const fieldsOf = (media: Located, kind: Body["kind"]): Map<string, Field> => {
  const properties = propertiesOf(media.at("schema"))
  return new Map(
    properties.map((property) => {
      const encoding = media.at("encoding").at(property.key)
      const written = { "x-collectionFormat": property.fields["x-collectionFormat"], ...encoding.fields }
      const [contentType] = encoding.at("contentType").text?.split(",") ?? []
      const field = {
        ...serializationOf(written, "query"),
        contentType: contentType?.includes("*") ? undefined : contentType?.trim(),
        binary: kind === "multipart" && holdsBytes(property)
      }
      return [property.key, field]
    })
  )
}

const schemaFor = ({ kind, contentType }: Body, schema: Located, schemas: Schemas): JsonObject => {
  if (kind === "text") return { type: "string", contentMediaType: contentType }
  if (kind === "binary") return { type: "string", contentEncoding: "base64", contentMediaType: contentType }
  return schemas.convert(schema)
}

const kindOf = (media: Located): Body["kind"] => {
  const [kind] = kinds.find(([, pattern]) => pattern.test(media.key))!
  return kind === "json" && media.key.includes("*") && holdsBytes(media.at("schema")) ? "binary" : kind
}

export const bodyOf = (given: Located, schemas: Schemas): readonly [Body, Argument] | undefined => {
  const place = given.resolved().expect("object")
  const offered = place.at("content").children("object")
  const media = kinds.flatMap(([kind]) => offered.filter((each) => kindOf(each) === kind))[0]
  if (media === undefined) return undefined
  if (!/^[ -~]+$/.test(media.key)) throw media.fault(`${quote(media.key)} is no media type`)
  const kind = kindOf(media)
  const body: Body = {
    kind,
    contentType: media.key.includes("*") ? (inPlaceOfWildcard[kind] ?? "application/octet-stream") : media.key,
    fields: kind === "form" || kind === "multipart" ? fieldsOf(media, kind) : new Map()
  }
  const schema = described(schemaFor(body, media.at("schema"), schemas), place)
  return [body, { name: "body", schema, required: place.fields.required === true }]
}
