/** What a config file asks for: the servers of a host's file, and with any key of ours, the rest of an endpoint. */
import type * as Gateway from "../../../Gateway.ts"
import { isObject } from "../../base/json.ts"
import { prefixFor } from "../patterns.ts"
import { accountsIn } from "./accounts.ts"
import { Document, type Field } from "./document.ts"
import { type Entry, entryOf, isEnabled, isServer } from "./entry.ts"
import { optionsIn, type OwnOptions, pathIn } from "./options.ts"
import { checkShape, isOurs } from "./schema.ts"
import { isServedAbove, isThisProxy, marked } from "./self.ts"
import { type Api, apiIn, serverIn } from "./upstreams.ts"
import { projectOf, type Surroundings, Unusable } from "./variables.ts"

export interface Upstream extends Omit<Entry, "target"> {
  readonly target: Gateway.Target
  readonly name: string | undefined
  /** What goes before its names, which a lone server keeps. */
  readonly prefix: string | undefined
  /** What our own keys say of it. */
  readonly options?: Gateway.Options
  readonly field?: Field
  /** Its target with each account's name in the place of a token, so that two versions can be compared. */
  readonly address?: Entry["target"]
}

export interface Config {
  readonly document: Document
  readonly upstreams: ReadonlyArray<Upstream>
  readonly apis: ReadonlyArray<Api>
  /** The names of the servers that are disabled or left out. */
  readonly absent: ReadonlyArray<string>
  readonly pins: string | undefined
  /** Undefined for a host's file. */
  readonly own: OwnOptions | undefined
  readonly warnings: ReadonlyArray<string>
}

/** The keys that the hosts keep their servers under. */
const serverKeys = ["mcpServers", "servers", "mcp.servers", "mcp_servers", "context_servers"]

interface Parts {
  readonly servers: Array<Field>
  readonly inputs: Array<Field>
  /** Whether Gemini's lists of servers let it run. */
  readonly isChosen: (server: Field) => boolean
}

/** The settings of VS Code and Gemini nest their part under `mcp`. A plugin's file may have its servers at the top. */
const partsOf = (root: Field): Parts => {
  const holders = isObject(root.get("mcp").value) ? [root, root.get("mcp")] : [root]
  const all = (...names: Array<string>): Array<Field> =>
    holders.flatMap((holder) => names.map((name) => holder.get(name)))
  const namesUnder = (...keys: Array<string>): Array<string> | undefined => {
    const lists = all(...keys).filter(({ value }) => Array.isArray(value))
    return lists.length === 0
      ? undefined
      : lists.flatMap((list) => list.elements().map((name) => name.text().toLowerCase()))
  }
  const [allowed, excluded] = [namesUnder("allowed", "allowMCPServers"), namesUnder("excluded", "excludeMCPServers")]
  const nested = all(...serverKeys).filter(({ present }) => present)
  const isAtTop = nested.length === 0 && root.document.syntax !== "YAML" && !root.get("apis").present
  return {
    servers: isAtTop ? root.members().filter(isServer) : nested.flatMap((servers) => servers.members()),
    inputs: all("inputs", "mcp.inputs").flatMap((inputs) => inputs.elements()),
    isChosen: ({ key }) => allowed?.includes(key.toLowerCase()) !== false && !excluded?.includes(key.toLowerCase())
  }
}

export const surroundingsOf = (file: string, env: NodeJS.ProcessEnv, warnings: Array<string> = []): Surroundings => ({
  env,
  file,
  project: projectOf(file),
  inputs: new Map(),
  warn: (message) => void warnings.push(message)
})

/** Gives the prefix of each entry. One that is left out still `counts`, so that names do not change when it comes back. */
const prefixer = (entries: ReadonlyArray<Field>, counts: number): ((entry: Field) => string | undefined) => {
  const prefixOf = (entry: Field): string => (entry.get("prefix").value as string | undefined) ?? prefixFor(entry.key)
  for (const entry of entries) {
    const first = entries.find(
      (other) => other.key === entry.key || (prefixOf(other) === prefixOf(entry) && prefixOf(entry) !== "")
    )!
    if (first !== entry)
      throw new Error(entry.says(`would get the same prefix as ${JSON.stringify(first.key)}; rename one`))
  }
  return (entry) => (counts === 1 && !entry.get("prefix").present ? undefined : prefixOf(entry))
}

/** Throws an error that names the file, the line and the field. `urls` are the roots at which this proxy listens. */
export const configIn = (document: Document, env: NodeJS.ProcessEnv, urls: ReadonlyArray<string> = []): Config => {
  const { file, root } = document
  if (isServedAbove(file, env)) throw new Error(`${file} lists the proxy that serves it; disable that entry`)
  const { servers, inputs, isChosen } = partsOf(root)
  const isOwn = isOurs(root, servers)
  // TOML has no end that would tell a whole file from the first part of one.
  if (isOwn && document.syntax === "TOML")
    throw new Error(`${file} has keys such as auth or exclude, which need JSON or YAML`)
  if (isOwn) checkShape(root)
  const allApis = isOwn ? root.get("apis").members() : []
  if (servers.length + allApis.length === 0) throw new Error(`${file} has no server under "mcpServers" or "servers"`)
  const defaults = inputs.filter((input) => input.get("default").present)
  const warnings: Array<string> = []
  const around = {
    ...surroundingsOf(file, env, warnings),
    inputs: new Map(defaults.map((input) => [input.get("id").text(), input.get("default").text()]))
  }

  const usable: Array<readonly [Field, Entry]> = []
  const unusable: Array<string> = []
  for (const field of servers.filter((server) => isChosen(server) && isEnabled(server))) {
    try {
      const entry = entryOf(field, around)
      if (!isThisProxy(entry.target, file, urls)) usable.push([field, entry])
    } catch (error) {
      // A host's file may have entries that only the host can start. A file of ours has no such excuse.
      if (isOwn || !(error instanceof Unusable)) throw error
      unusable.push(error.message)
    }
  }
  const apis = allApis.filter(isEnabled)
  const served = [...usable.map(([field]) => field), ...apis]
  if (served.length === 0) throw new Error(unusable[0] ?? `${file} has no enabled server besides this proxy`)

  const prefixOf = prefixer(served, isOwn ? servers.length + allApis.length : served.length + unusable.length)
  const accounts = isOwn ? accountsIn(root.get("accounts"), around) : new Map()
  const upstreams = usable.map(([field, entry]) => {
    const address = marked(entry.target, file, env)
    const [target, options] = isOwn ? serverIn(field, address, accounts, around) : [address, {}]
    return { ...entry, target, options, field, address, name: field.key, prefix: prefixOf(field) }
  })
  const fetched = allApis.map((api) => api.get("document")).filter(({ value }) => /^https?:/i.test(String(value)))
  if (isOwn && root.get("pins").present)
    for (const field of fetched) warnings.push(field.says("is not pinned; save it as a file, so that it cannot change"))
  return {
    document,
    upstreams,
    apis: apis.map((field) => apiIn(field, prefixOf(field), accounts, around)),
    absent: servers.filter((field) => !served.includes(field)).map(({ key }) => key),
    pins: isOwn ? pathIn(root.get("pins"), around) : undefined,
    own: isOwn ? optionsIn(root, [...servers, ...allApis], around) : undefined,
    warnings: [...warnings, ...unusable.map((why) => `${why}. That server is left out`)]
  }
}

export const readConfig = (file: string, env: NodeJS.ProcessEnv, urls?: ReadonlyArray<string>): Config =>
  configIn(new Document(file), env, urls)
