/** Serves the operations of a REST API as tools. */
import type { Item } from "./internal/server/catalog/item.ts"
import type { Options } from "./internal/features/openapi/settings.ts"
import { sourceOf } from "./internal/features/openapi/source.ts"

export type { Options }

/**
 * Makes an item that serves one tool for each operation of an API. `document` is either an Effect `HttpApi` or a
 * Swagger 2.0 or OpenAPI 3.0 to 3.2 document, given as an object or as JSON or YAML text. It is read when the
 * server starts.
 *
 * @example
 * ```ts
 * import { readFileSync } from "node:fs"
 * import * as Cli from "sluice-mcp/Cli"
 * import * as OpenApi from "sluice-mcp/OpenApi"
 *
 * const pets = OpenApi.tools(readFileSync("pets.yaml", "utf8"), { baseUrl: "https://pets.example.com" })
 *
 * Cli.run({ name: "pets", items: [pets] })
 * ```
 */
export const tools = <R = never>(document: string | object, options: Options<R> = {}): Item<R> =>
  sourceOf(document, options)
