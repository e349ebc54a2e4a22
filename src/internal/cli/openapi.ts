/** `sluice-mcp openapi`. */
import { isKey } from "../features/openapi/responseSecrets.ts"
import { isBaseUrl } from "../features/openapi/settings.ts"
import { sourceOf } from "../features/openapi/source.ts"
import { fail, type FlagTable, helpOn, orUsage, parse, print } from "./flags.ts"
import { fromFile, fromUrl, type Loaded } from "./document.ts"
import { identity } from "./identity.ts"
import { messageOf } from "../base/mistake.ts"
import { servingFlags, servingHelp, servingOf } from "./serving.ts"
import { headerOf, isHttpUrl, toolTimeoutOf, urlOf, variablesIn } from "./target.ts"

const apiFlags = {
  "base-url": {
    type: "string",
    help: ["--base-url URL", "where requests go (default: the document's first server); ${env:X} works here too"]
  },
  header: {
    type: "string",
    multiple: true,
    help: ["--header 'NAME: VALUE'", "a header for the API's origin; ${env:X} in it is read from the environment"]
  },
  "read-only": { type: "boolean", help: ["--read-only", "serve only GET, HEAD, OPTIONS and QUERY"] },
  timeout: { type: "string", help: ["--timeout SECONDS", "give up on a request after this long (default: 30)"] }
} as const satisfies FlagTable

const table = { ...apiFlags, ...servingFlags } as const

const help = (name: string): string => `Usage: ${name} [options] FILE|URL

Serves each operation of a REST API as a tool. The document is Swagger 2.0 or OpenAPI 3.0 to 3.2, in JSON or YAML.

${helpOn("The API", apiFlags)}

${servingHelp()}`

/** A step from HTTP to HTTPS stays with the host that the user named. */
const isSameSite = (asked: URL, reached: URL): boolean =>
  reached.origin === asked.origin || reached.origin === `https://${asked.host}`

export const main = (name: string, args: ReadonlyArray<string>): void =>
  orUsage(name, () => {
    const parsed = parse(args, table)
    const { "base-url": written, "read-only": readOnly, header = [], include, exclude } = parsed.values
    if (parsed.values.help) return print(help(name))
    if (parsed.values.version) return print(identity.version)
    const [location] = parsed.words
    if (location === undefined) throw new Error("Give the file or the URL of an OpenAPI document")
    const baseUrl = written && urlOf("--base-url", written)
    if (baseUrl !== undefined && !isBaseUrl(baseUrl)) {
      throw new Error("--base-url must be an http or https URL, with no user name or password")
    }
    const headers = Object.fromEntries(header.map(headerOf))
    const timeout = toolTimeoutOf(parsed.values.timeout)
    const { itemLimits, start } = servingOf(parsed, 1)
    const keys = variablesIn(written ?? "").flatMap((variable) => {
      const value = process.env[variable]!.trim()
      return isKey(variable, value) && !isHttpUrl(value) ? value : []
    })
    const address = urlOf("The document's URL", location)

    const load = async (): Promise<Loaded> => {
      if (!isHttpUrl(address)) return fromFile(location)
      const url = new URL(address)
      // The headers are for the API, and a document is often published elsewhere.
      const isOfApi = header.length > 0 && baseUrl !== undefined && new URL(baseUrl).origin === url.origin
      const loaded = await fromUrl(url, isOfApi ? headers : undefined)
      // A relative server would take the headers to wherever a redirect has led, such as a CDN.
      return header.length === 0 || isSameSite(url, new URL(loaded.url!)) ? loaded : { ...loaded, url: undefined }
    }
    const options = { baseUrl, headers, include, exclude, readOnly, timeout, limits: itemLimits }
    load()
      .then(({ text, url, folder }) => start([sourceOf(text, options, { documentUrl: url, folder, keys })]))
      .catch((error: unknown) => fail(name, messageOf(error), 1))
  })
