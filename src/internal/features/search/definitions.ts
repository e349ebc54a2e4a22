/** Writes the definitions that a search has found, shortening those that would not fit its result. */
import { cut, isObject, type JsonObject, objectOrEmpty, type Sized, stringify } from "../../base/json.ts"
import { byteLength } from "../../base/platform.ts"
import { textResultBytes } from "../../protocol/messages.ts"

const shortened = "To see more of this definition, search for its name with limit 1"

/** A schema down to `depth` levels of properties, with the start of each description. It allows all that the whole one does. */
const outline = (schema: unknown, depth: number, length: number): JsonObject => {
  const { type, description, required, properties, items, enum: values } = objectOrEmpty(schema)
  const below = ([key, child]: [string, unknown]): [string, JsonObject] => [key, outline(child, depth - 1, length)]
  return {
    type,
    description: typeof description === "string" && length > 0 ? cut(description, length) : undefined,
    enum: length > 0 ? values : undefined,
    ...(depth > 0 && {
      required,
      properties: isObject(properties) ? Object.fromEntries(Object.entries(properties).map(below)) : undefined,
      items: isObject(items) ? outline(items, depth - 1, length) : undefined
    })
  }
}

/** Ever shorter forms of a definition. */
function* formsOf({ text }: Sized): Generator<string> {
  yield text
  const { name, title, description, inputSchema, annotations } = JSON.parse(text) as JsonObject
  const start = (length: number): unknown => (typeof description === "string" ? cut(description, length) : undefined)
  yield stringify({ name, title, description: start(2000), inputSchema, annotations, shortened })
  for (const [depth, length] of [
    [4, 200],
    [2, 100],
    [2, 0],
    [1, 0]
  ] as const) {
    const outlined = outline(inputSchema, depth, length)
    yield stringify({ name, description: start(500), inputSchema: outlined, annotations, shortened })
  }
  yield stringify({ name, description: start(100), shortened })
  yield stringify({ name })
}

/** What a text adds to a result, where it is escaped once more. Its two quotes leave room for a comma. */
const costOf = (text: string): number => byteLength(stringify(text))

const longestWithin = (listing: Sized, bytes: number): string | undefined => {
  for (const form of formsOf(listing)) if (form.length <= bytes && costOf(form) <= bytes) return form
  return undefined
}

const shell = (definitions: ReadonlyArray<string>): string => `{"tools":[${definitions.join(",")}]}`

/** The text of a result of at most `maxBytes`. Each definition has an equal share, and what a short one leaves goes to the rest. */
export const definitionsWithin = (listings: ReadonlyArray<Sized>, maxBytes: number): string => {
  let room = maxBytes - textResultBytes(shell([]))
  const forms = new Map<Sized, string | undefined>()
  for (const listing of listings.toSorted((a, b) => a.bytes - b.bytes)) {
    const form = longestWithin(listing, room / (listings.length - forms.size))
    forms.set(listing, form)
    if (form !== undefined) room -= costOf(form)
  }
  return shell(listings.flatMap((listing) => forms.get(listing) ?? []))
}
