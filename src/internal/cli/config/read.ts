/** The servers of a host's config file. */
import { isObject } from "../../base/json.ts"
import { prefixFor } from "../patterns.ts"
import { type Field, readDocument } from "./document.ts"
import { type Entry, entryOf, isEnabled, isServer } from "./entry.ts"
import { isServedAbove, isThisProxy, marked } from "./self.ts"
import { projectOf, Unusable } from "./variables.ts"

export interface Upstream extends Entry {
  readonly name: string | undefined
  /** What goes before its names, which a lone server keeps. */
  readonly prefix: string | undefined
}

export interface Config {
  readonly upstreams: ReadonlyArray<Upstream>
  /** The names of the servers that are disabled or left out. */
  readonly absent: ReadonlyArray<string>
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
  return {
    servers: nested.length > 0 ? nested.flatMap((servers) => servers.members()) : root.members().filter(isServer),
    inputs: all("inputs", "mcp.inputs").flatMap((inputs) => inputs.elements()),
    isChosen: ({ key }) => allowed?.includes(key.toLowerCase()) !== false && !excluded?.includes(key.toLowerCase())
  }
}

const prefixOf = (entry: Field): string => prefixFor(entry.key)

/** Throws an error that names the file and the field. `urls` are the roots at which this proxy listens. */
export const readConfig = (file: string, env: NodeJS.ProcessEnv, urls: ReadonlyArray<string> = []): Config => {
  if (isServedAbove(file, env)) throw new Error(`${file} lists the proxy that serves it; disable that entry`)
  const { servers, inputs, isChosen } = partsOf(readDocument(file))
  if (servers.length === 0) throw new Error(`${file} has no server under "mcpServers" or "servers"`)
  const defaults = inputs.filter((input) => input.get("default").present)
  const warnings: Array<string> = []
  const around = {
    env,
    file,
    project: projectOf(file),
    inputs: new Map(defaults.map((input) => [input.get("id").text(), input.get("default").text()])),
    warn: (message: string) => void warnings.push(message)
  }

  const usable: Array<readonly [Field, Entry]> = []
  const unusable: Array<string> = []
  for (const field of servers.filter((server) => isChosen(server) && isEnabled(server))) {
    try {
      const entry = entryOf(field, around)
      if (!isThisProxy(entry.target, file, urls)) usable.push([field, entry])
    } catch (error) {
      if (!(error instanceof Unusable)) throw error
      unusable.push(error.message)
    }
  }
  if (usable.length === 0) throw new Error(unusable[0] ?? `${file} has no enabled server besides this proxy`)

  // A server that is left out still counts, so that names do not change when its variable is set.
  const isLone = usable.length + unusable.length === 1
  const upstreams = usable.map(([field, entry]) => {
    const [first] = usable.find(([other]) => prefixOf(other) === prefixOf(field))!
    if (first !== field)
      throw new Error(field.says(`would get the same prefix as ${JSON.stringify(first.key)}; rename one`))
    return {
      ...entry,
      target: marked(entry.target, file, env),
      name: field.key,
      prefix: isLone ? undefined : prefixOf(field)
    }
  })
  const absent = servers.filter((field) => !usable.some(([other]) => other === field)).map(({ key }) => key)
  return { upstreams, absent, warnings: [...warnings, ...unusable.map((why) => `${why}. That server is left out`)] }
}
