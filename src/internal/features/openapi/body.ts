/** An operation's request body, as the argument `body`. */
import { canonical, type JsonObject, quote } from "../../base/json.ts"
import { fileSchema, multipartSchema, uploadOf } from "./uploads.ts"
import type { Body, Field } from "./operation.ts"
import { type Argument, described, serializationOf } from "./parameters.ts"
import { partsOf, propertiesOf } from "./parts.ts"
import { isBinary } from "./keywords.ts"
import type { Located } from "./place.ts"
import type { Schemas } from "./schemas.ts"

const jsonPatch = /^application\/json-patch\+json/i

/** In the order in which they are preferred. */
const kinds: ReadonlyArray<readonly [Body["kind"], RegExp]> = [
  ["json", /^application\/json\s*(?:;|$)/i],
  ["json", /^application\/merge-patch\+json/i],
  ["json", /^(?:\w+\/(?!json-patch)(?:[^;]*\+)?json|\*\/\*|application\/\*)\s*(?:;|$)/i],
  ["json", jsonPatch],
  ["form", /^application\/x-www-form-urlencoded/i],
  ["multipart", /^multipart\/form-data/i],
  ["text", /^text\/|[/+-](?:xml|yaml|ndjson|jsonl|graphql|sql|javascript)\s*(?:;|$)/i],
  ["binary", /^/]
]

const inPlaceOfWildcard: Partial<Record<Body["kind"], string>> = { json: "application/json", text: "text/plain" }

/** One of the media types that an operation takes. */
interface Offer {
  readonly type: string
  readonly media: Located
  readonly rank: number
}

const offerOf = (given: Located): Offer => {
  const [type, media] = [given.key, given.resolved()]
  const rank = kinds.findIndex(([, pattern]) => pattern.test(type))
  const isBytes =
    kinds[rank]![0] === "json" &&
    type.includes("*") &&
    partsOf(media.at("schema")).some(({ fields }) => isBinary(fields))
  return { type, media, rank: isBytes ? kinds.length - 1 : rank }
}

const fieldsOf = (media: Located, kind: Body["kind"]): Map<string, Field> => {
  const fields = new Map<string, Field>()
  for (const property of propertiesOf(media.at("schema"))) {
    const encoding = media.at("encoding").at(property.key)
    const written: JsonObject = { "x-collectionFormat": property.fields["x-collectionFormat"], ...encoding.fields }
    const [contentType] = encoding.at("contentType").text?.split(",") ?? []
    fields.set(property.key, {
      ...serializationOf(written, "query"),
      isStyled: written.style !== undefined || written.explode !== undefined,
      contentType: contentType?.includes("*") ? undefined : contentType?.trim(),
      upload: kind === "multipart" ? (fields.get(property.key)?.upload ?? uploadOf(property, contentType)) : undefined
    })
  }
  return fields
}

const bodyFor = ({ type, media, rank }: Offer): Body => {
  if (!/^[ -~]+$/.test(type)) throw media.fault(`${quote(type)} is no media type`)
  const [kind] = kinds[rank]!
  return {
    kind,
    contentType: type.includes("*") ? (inPlaceOfWildcard[kind] ?? "application/octet-stream") : type,
    fields: kind === "form" || kind === "multipart" ? fieldsOf(media, kind) : new Map()
  }
}

const jsonPatchSchema: JsonObject = { type: "array", description: "A JSON Patch", items: { type: "object" } }

const takesFiles = ({ fields }: Body): boolean => [...fields.values()].some(({ upload }) => upload !== undefined)

const schemaFor = (body: Body, { media }: Offer, schemas: Schemas): JsonObject => {
  if (body.kind === "text") return { type: "string", contentMediaType: body.contentType }
  if (body.kind === "binary") return fileSchema
  // Kubernetes gives each kind of patch the schema of a merge patch.
  if (body.onlyFor === "a list" && !partsOf(media.at("schema")).some(({ fields }) => fields.type === "array"))
    return jsonPatchSchema
  return takesFiles(body)
    ? multipartSchema(media.at("schema"), body.fields, schemas)
    : schemas.convert(media.at("schema"))
}

/** The type for the values that the usual one cannot carry, or would mislabel. */
const specialIn = (others: ReadonlyArray<Offer>, method: string): readonly [Body, Offer] | undefined => {
  for (const offer of others) {
    const body = kinds[offer.rank]![0] === "multipart" ? bodyFor(offer) : undefined
    if (body !== undefined && takesFiles(body)) return [{ ...body, onlyFor: "files" }, offer]
  }
  const patch = others.find(({ type }) => method === "PATCH" && jsonPatch.test(type))
  return patch && [{ ...bodyFor(patch), onlyFor: "a list" }, patch]
}

export const bodiesOf = (
  given: Located,
  method: string,
  schemas: Schemas
): readonly [ReadonlyArray<Body>, Argument] | undefined => {
  const place = given.resolved().expect("object")
  const offers = place.at("content").children("object").map(offerOf)
  const [first, ...others] = offers.sort((a, b) => a.rank - b.rank)
  if (first === undefined) return undefined
  const usual = [bodyFor(first), first] as const
  const special = specialIn(others, method)
  const all = special === undefined ? [usual] : [special, usual]
  const isAlike =
    special?.[0].onlyFor === "files" &&
    canonical(special[1].media.fields.schema) === canonical(first.media.fields.schema)
  const [schema, other] = all.slice(0, isAlike ? 1 : 2).map(([body, offer]) => schemaFor(body, offer, schemas))
  // Generators give a GET a required body that no client has ever sent.
  const required = place.fields.required === true && method !== "GET" && method !== "HEAD"
  return [
    all.map(([body]) => body),
    {
      name: "body",
      schema: described(
        other === undefined || canonical(other) === canonical(schema) ? schema! : { anyOf: [other, schema] },
        place
      ),
      required
    }
  ]
}
