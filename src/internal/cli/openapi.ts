/** `sluice-mcp openapi`. */
import { isBaseUrl } from "../features/openapi/settings.ts"
import { sourceOf } from "../features/openapi/source.ts"
import { fail, type FlagTable, helpOn, orUsage, parse, print } from "./flags.ts"
import { keysIn, loadDocument } from "./document.ts"
import { identity } from "./identity.ts"
import { messageOf } from "../base/mistake.ts"
import { servingFlags, servingHelp, servingOf } from "./serving.ts"
import { headerOf, isHttpUrl, toolTimeoutOf, urlOf } from "./target.ts"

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
    const keys = keysIn(written, process.env)
    const address = urlOf("The document's URL", location)

    const options = { baseUrl, headers, include, exclude, readOnly, timeout, limits: itemLimits() }
    loadDocument(isHttpUrl(address) ? address : location, baseUrl, headers)
      .then(({ text, url, folder }) =>
        start([sourceOf(text, options, { documentUrl: url, folder, keys, excludeField: "--exclude" })])
      )
      .catch((error: unknown) => fail(name, messageOf(error), 1))
  })
