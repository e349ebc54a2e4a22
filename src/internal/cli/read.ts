/** `sluice-mcp read`. */
import * as Effect from "effect/Effect"
import { codes } from "../../Errors.ts"
import { arrayOrEmpty } from "../base/arrays.ts"
import { type JsonObject, objectOrEmpty, quote } from "../base/json.ts"
import { decodeBase64, toUtf8 } from "../base/platform.ts"
import type { Connected } from "../client/connect.ts"
import { BadReply, type ClientError, type RpcError } from "../client/errors.ts"
import { helpOn, orUsage, parse, print } from "./flags.ts"
import { converse, handlers, noSuch, requestFlags, shown } from "./request.ts"
import { json, say, textOf } from "./terminal.ts"
import { itemsOf, type Mistaken, type Printout, targetHelp, visitOf } from "./visit.ts"

const help = (name: string): string => `Usage: ${name} URI [options] TARGET

Prints a resource. A file or a pipe gets its exact text or bytes, and a terminal only text.
Progress, logs and questions go to stderr. Exits with 1 if the server fails, and with 2 if it has no such resource.
${targetHelp}

${helpOn("Options", requestFlags)}`

/** The URIs and the templates that the server lists. */
const offersOf = Effect.fnUntraced(function* (connected: Connected) {
  const resources = yield* itemsOf(connected, "resources", handlers)
  const templates = yield* itemsOf(connected, "resourceTemplates", handlers)
  return [...resources.map(({ uri }) => textOf(uri)), ...templates.map(({ uriTemplate }) => textOf(uriTemplate))]
})

const mayServe = (offer: string, uri: string): boolean =>
  offer.includes("{") ? uri.startsWith(offer.slice(0, offer.indexOf("{"))) : offer === uri

/** Servers use the code of invalid params both for a URI that they do not know and for a read that has failed. */
const explain = (connected: Connected, uri: string, error: RpcError): Effect.Effect<never, RpcError | Mistaken> => {
  const { code, data } = error
  if (code !== codes.ResourceNotFound && code !== codes.InvalidParams && code !== codes.MethodNotFound)
    return Effect.fail(error)
  const isCertain = code === codes.ResourceNotFound || objectOrEmpty(data).uri === uri
  return offersOf(connected).pipe(
    Effect.mapError(() => error),
    Effect.flatMap((offers) => {
      const isUnknown = isCertain || !offers.some((offer) => mayServe(offer, uri))
      return Effect.fail(isUnknown ? noSuch("resource", uri, offers) : error)
    })
  )
}

const isBinary = ({ text }: JsonObject): boolean => typeof text !== "string"

const bad = (message: string): Effect.Effect<never, BadReply> => Effect.fail(new BadReply({ message }))

/** Node's decoder passes over whatever is not base64, which would save a damaged file without a word. */
const bytesOf = ({ text, blob }: JsonObject): Effect.Effect<Uint8Array, BadReply> => {
  if (typeof text === "string") return Effect.succeed(toUtf8(text))
  return typeof blob === "string" && !/[^\w+/=\r\n-]|=[^=\r\n]/.test(blob)
    ? Effect.succeed(decodeBase64(blob))
    : bad("The server sent neither text nor base64")
}

const outputOf = ({ contents }: JsonObject): Effect.Effect<Printout["text"], BadReply> => {
  const parts = arrayOrEmpty(contents).map(objectOrEmpty)
  const { isTTY } = process.stdout
  if (!isTTY && parts.length === 1) return bytesOf(parts[0]!)
  if (parts.some(isBinary)) {
    if (!isTTY) return bad(`The resource has ${parts.length} parts, and not all are text. Use --json to get them`)
    say(`Binary contents are not shown. ${parts.length === 1 ? "Redirect the output to a file" : "Use --json"}.`)
  }
  return Effect.succeed(parts.map((resource) => shown({ type: "binary", resource })).join("\n"))
}

export const main = (name: string, args: ReadonlyArray<string>): void =>
  orUsage(name, () => {
    const parsed = parse(args, requestFlags)
    if (parsed.values.help) return print(help(name))
    const where = visitOf(parsed)
    const [uri, extra] = where.words
    if (extra !== undefined) throw new Error(`Unexpected argument ${quote(extra)}`)
    converse(
      name,
      where,
      Effect.fnUntraced(function* (connected): Effect.fn.Return<Printout, ClientError | Mistaken> {
        if (uri === undefined) return yield* noSuch("resource", uri, yield* offersOf(connected))
        const reading = connected.session.request("resources/read", { uri }, handlers)
        const result = yield* Effect.catchTag(reading, "RpcError", (error) => explain(connected, uri, error))
        return { text: parsed.values.json ? json(result) : yield* outputOf(result), code: 0 }
      })
    )
  })
