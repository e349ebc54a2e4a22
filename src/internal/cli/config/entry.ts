/** One server of a config file, as any of the hosts writes it. Fields that mean nothing here are ignored. */
import { homedir } from "node:os"
import { resolve } from "node:path"
import { parseEnv } from "node:util"
import { isObject } from "../../base/json.ts"
import type { Address } from "../../client/target.ts"
import { isHeader, isHttpUrl } from "../target.ts"
import { readText } from "../text.ts"
import type { Field } from "./document.ts"
import { expand, type Surroundings, Unusable } from "./variables.ts"

export interface Entry {
  readonly target: Address
  /** The only tools that the host would show, if it names any. */
  readonly include: ReadonlyArray<string> | undefined
  readonly exclude: ReadonlyArray<string>
}

const localTypes = ["stdio", "local"]
const remoteTypes = ["http", "sse", "streamablehttp", "streamable", "remote"]

export const isEnabled = (entry: Field): boolean =>
  !entry.get("disabled").flag() && entry.get("enabled").flag() !== false

export const withHome = (path: string): string => path.replace(/^~(?=$|[\\/])/, homedir)

const recordOf = (field: Field, read: (member: Field) => string): Record<string, string> =>
  Object.fromEntries(field.members().flatMap((member) => (member.present ? [[member.key, read(member)]] : [])))

/** The value of one of our variables, which Codex names in a field of its own. */
const valueNamed = (field: Field, { env }: Surroundings): string | undefined => env[field.text()] || undefined

const local = (given: Field, around: Surroundings): Address => {
  // Zed once nested the command with its arguments.
  const entry = isObject(given.get("command").value) ? given.get("command") : given
  const program = entry.get("command", "path")
  const pathIn = (field: Field): string => resolve(around.project ?? "", withHome(expand(field, around)))
  const variablesIn = (field: Field): Record<string, string> => {
    const path = pathIn(field)
    try {
      return parseEnv(readText(path)) as Record<string, string>
    } catch (error) {
      throw new Unusable(field.says(`cannot be used: ${(error as Error).message}`))
    }
  }
  const command = withHome(expand(program, around).trim())
  if (command === "") throw new Unusable(program.says("is empty"))
  const [cwd, envFile] = [entry.get("cwd"), entry.get("envFile")]
  const folder = cwd.present ? pathIn(cwd) : around.project
  const passed = entry
    .get("env_vars")
    .elements()
    .map((each) => (isObject(each.value) ? each.get("name") : each))
    .filter((name) => valueNamed(name, around) !== undefined)
    .map((name) => [name.text(), valueNamed(name, around)!] as const)
  return {
    command,
    args: entry
      .get("args")
      .elements()
      .map((arg) => expand(arg, around)),
    env: {
      ...Object.fromEntries(passed),
      ...(envFile.present && variablesIn(envFile)),
      ...recordOf(entry.get("env"), (value) => expand(value, around, "may be empty"))
    },
    ...(folder !== undefined && { cwd: folder })
  }
}

export const headersOf = (entry: Field, around: Surroundings): Record<string, string> => {
  const token = entry.get("bearer_token_env_var")
  const bearer = token.present ? valueNamed(token, around) : ""
  if (bearer === undefined) throw new Unusable(token.says(`names ${token.text()}; set that variable`))
  const written = entry
    .get("headers", "http_headers")
    .members()
    .filter(({ present }) => present)
  const named = entry.get("env_http_headers").members()
  const all = [
    ...written.map((field) => [field, field.key, expand(field, around)] as const),
    ...named.map((field) => [field, field.key, valueNamed(field, around)] as const),
    [token, "Authorization", bearer ? `Bearer ${bearer}` : undefined] as const
  ]
  return Object.fromEntries(
    all.flatMap(([field, name, value]) => {
      if (value === undefined) return []
      if (!isHeader(name, value.trim())) throw new Error(field.says("must be one line of ASCII"))
      return [[name, value.trim()]]
    })
  )
}

const remote = (entry: Field, address: Field, around: Surroundings): Address => {
  const url = expand(address, around, "is needed").trim()
  if (url === "") throw new Unusable(address.says("is empty"))
  if (/^(?:unix|pipe|wss?):/.test(url)) throw new Unusable(address.says("is not reached over HTTP"))
  if (!isHttpUrl(url)) throw new Error(address.says("must be an http or https URL"))
  return { url, headers: headersOf(entry, around) }
}

const addressIn = (entry: Field): readonly [command: Field, url: Field] => [
  entry.get("command"),
  entry.get("url", "serverUrl", "httpUrl")
]

export const isServer = (field: Field): boolean =>
  isObject(field.value) && addressIn(field).some(({ present }) => present)

const targetOf = (entry: Field, around: Surroundings): Address => {
  const [command, url] = addressIn(entry)
  if (!isServer(entry) && entry.get("settings", "source").present)
    throw new Unusable(entry.says("is started by an extension of the editor"))
  const type = entry.get("type", "transportType", "transport")
  if (!type.present && command.present === url.present) throw new Error(entry.says("needs either a command or a url"))
  const kind = type.present ? type.text().toLowerCase().replace(/[-_]/g, "") : command.present ? "stdio" : "http"
  const isLocal = localTypes.includes(kind)
  if (!isLocal && !remoteTypes.includes(kind)) throw new Error(type.says("must be stdio, http or sse"))
  if (!(isLocal ? command : url).present)
    throw new Error(entry.says(`needs a ${isLocal ? "command" : "url"} for its type`))
  return isLocal ? local(entry, around) : remote(entry, url, around)
}

export const entryOf = (entry: Field, around: Surroundings): Entry => {
  const sandbox = entry.get("sandboxEnabled")
  if (sandbox.flag()) throw new Unusable(sandbox.says("asks for a sandbox, and the proxy has none"))
  const namesIn = (field: Field): Array<string> => field.elements().map((name) => name.text())
  const transport = entry.get("transport")
  // Some hosts keep other things under `tools`, such as a setting for each.
  const { value: tools } = entry.get("tools")
  const listsTools = Array.isArray(tools) && tools.every((name) => typeof name === "string")
  const include = entry.get("includeTools", "enabled_tools", ...(listsTools ? ["tools"] : []))
  return {
    target: targetOf(isObject(transport.value) ? transport : entry, around),
    include: include.present ? namesIn(include) : undefined,
    exclude: ["disabledTools", "excludeTools", "disabled_tools"].flatMap((name) => namesIn(entry.get(name)))
  }
}
