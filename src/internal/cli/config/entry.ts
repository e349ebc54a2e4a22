/** One server of a config file, as any of the hosts writes it. Fields that mean nothing here are ignored. */
import { homedir } from "node:os"
import { resolve } from "node:path"
import { parseEnv } from "node:util"
import { isObject } from "../../base/json.ts"
import type { Target } from "../../client/target.ts"
import { isHeader, isHttpUrl } from "../target.ts"
import { readText } from "../text.ts"
import type { Field } from "./document.ts"
import { expand, type Surroundings, Unusable } from "./variables.ts"

export interface Entry {
  readonly target: Target
  /** The only tools that the host would show, if it names any. */
  readonly include: ReadonlyArray<string> | undefined
  readonly exclude: ReadonlyArray<string>
}

const localTypes = ["stdio", "local"]
const remoteTypes = ["http", "sse", "streamablehttp", "streamable", "remote"]

export const isEnabled = (entry: Field): boolean =>
  !entry.get("disabled").flag() && entry.get("enabled").flag() !== false

const withHome = (path: string): string => path.replace(/^~(?=$|[\\/])/, homedir)

const recordOf = (field: Field, read: (member: Field) => string): Record<string, string> =>
  Object.fromEntries(field.members().flatMap((member) => (member.present ? [[member.key, read(member)]] : [])))

const local = (entry: Field, around: Surroundings): Target => {
  const pathIn = (field: Field): string => resolve(around.project ?? "", withHome(expand(field, around)))
  const variablesIn = (field: Field): Record<string, string> => {
    const path = pathIn(field)
    try {
      return parseEnv(readText(path)) as Record<string, string>
    } catch (error) {
      throw new Unusable(field.says(`cannot be used: ${(error as Error).message}`))
    }
  }
  const command = withHome(expand(entry.get("command"), around).trim())
  if (command === "") throw new Error(entry.get("command").says("is empty"))
  const [cwd, envFile] = [entry.get("cwd"), entry.get("envFile")]
  const folder = cwd.present ? pathIn(cwd) : around.project
  return {
    command,
    args: entry
      .get("args")
      .elements()
      .map((arg) => expand(arg, around)),
    env: {
      ...(envFile.present && variablesIn(envFile)),
      ...recordOf(entry.get("env"), (value) => expand(value, around, true))
    },
    ...(folder !== undefined && { cwd: folder })
  }
}

const remote = (entry: Field, address: Field, around: Surroundings): Target => {
  const url = expand(address, around).trim()
  if (/^(?:unix|pipe|wss?):/.test(url)) throw new Unusable(address.says("is not reached over HTTP"))
  if (!isHttpUrl(url)) throw new Error(address.says("must be an http or https URL"))
  const headers = recordOf(entry.get("headers"), (header) => {
    const value = expand(header, around).trim()
    if (!isHeader(header.key, value)) throw new Error(header.says("must be one line of ASCII"))
    return value
  })
  return { url, headers }
}

const targetOf = (entry: Field, around: Surroundings): Target => {
  const [command, url] = [entry.get("command"), entry.get("url", "serverUrl", "httpUrl")]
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
  const [transport, include] = [entry.get("transport"), entry.get("includeTools")]
  return {
    target: targetOf(isObject(transport.value) ? transport : entry, around),
    include: include.present ? namesIn(include) : undefined,
    exclude: namesIn(entry.get("disabledTools", "excludeTools"))
  }
}
