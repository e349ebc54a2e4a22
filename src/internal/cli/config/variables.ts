/** The variables of the hosts' config files. */
import { homedir } from "node:os"
import { basename, dirname, resolve, sep } from "node:path"
import { isObject } from "../../base/json.ts"
import type { Field } from "./document.ts"

/** The file is sound, but this server cannot be started as it asks. The others are served. */
export class Unusable extends Error {}

export interface Surroundings {
  readonly env: NodeJS.ProcessEnv
  readonly file: string
  /** The project that the file belongs to, if it belongs to one. */
  readonly project: string | undefined
  /** The defaults of VS Code's `inputs`. */
  readonly inputs: ReadonlyMap<string, string>
  readonly warn: (message: string) => void
}

/** A project keeps its file in an editor's folder, or as `.mcp.json`. Those in the home folder are for every project. */
export const projectOf = (file: string): string | undefined => {
  const folder = dirname(resolve(file))
  const isEditors = [".vscode", ".cursor", ".roo", ".gemini", ".codex", ".zed"].includes(basename(folder))
  const project = isEditors ? dirname(folder) : basename(file) === ".mcp.json" ? folder : undefined
  return project === homedir() ? undefined : project
}

const predefined = (name: string, { env, file, project = process.cwd() }: Surroundings): string | undefined =>
  new Map([
    ["workspaceFolder", project],
    ["workspaceRoot", project],
    ["cwd", project],
    ["workspaceFolderBasename", basename(project)],
    ["userHome", homedir()],
    ["pathSeparator", sep],
    ["/", sep],
    ["extensionPath", dirname(resolve(file))],
    ["CLAUDE_PLUGIN_ROOT", env.CLAUDE_PLUGIN_ROOT || dirname(resolve(file))],
    ["CLAUDE_PROJECT_DIR", env.CLAUDE_PROJECT_DIR || process.cwd()]
  ]).get(name)

/** Gemini takes `$NAME` anywhere. In another host's file it may be part of a password or a script, unless it stands alone. */
const geminiVariable = /\$\{([^{}]+)\}|\$([A-Za-z_]\w*)/g
const variable = /\$\{([^{}]+)\}|(?<=^(?:Bearer )?)\$([A-Z_][A-Z\d_]*)$/g

const isGeminis = (file: string): boolean => /(?:^|[\\/])(?:\.gemini[\\/]|gemini-extension\.json$)/.test(resolve(file))

/** What an unset variable means in a field. To a host it is empty, but `${env:DATA}/` would then be the root folder. */
export type Unset = "may be empty" | "may be for a shell" | "is needed"

/** The field's text with its variables filled in. */
export const expand = (field: Field, around: Surroundings, unset: Unset = "may be for a shell"): string =>
  field.text().replace(isGeminis(around.file) ? geminiVariable : variable, (whole, braced?: string, plain?: string) => {
    const { env, inputs, warn } = around
    const name = (braced ?? plain)!
    const [, kind, key = ""] = /^(env|input|config|command|workspaceFolder):(?!-)(.*)$/s.exec(name) ?? []
    const lacks = (problem: string): Unusable => new Unusable(field.says(`needs ${whole}; ${problem}`))
    if (kind === "input") {
      const source = `SLUICE_MCP_INPUT_${key.toUpperCase().replace(/\W/g, "_")}`
      const value = env[source] ?? inputs.get(key)
      if (value === undefined) throw lacks(`set the variable ${source}`)
      return value
    }
    if (kind !== undefined && kind !== "env") throw lacks("only the editor knows that, so write its value")

    const [, bare, fallback] = /^([\w()]+)(?::-(.*))?$/s.exec(kind === "env" ? key : name) ?? []
    const given = bare === undefined ? undefined : env[bare]
    const value =
      (kind === undefined && braced ? predefined(name, around) : undefined) ?? (given || (fallback ?? given))
    if (value !== undefined) return value
    if (unset === "is needed" || (kind === "env" && unset !== "may be empty")) throw lacks("set that variable")
    if (kind === "env" || bare !== undefined) warn(field.says(`names ${whole}, which is not set`))
    // Without `env:` it may be meant for a shell that the entry starts.
    return kind === "env" ? "" : whole
  })

/** The value of one of our own keys, with the variables in each of its texts filled in. Its type is what the schema has checked. */
export const filled = <A = string>(field: Field, around: Surroundings): A => {
  const { value } = field
  if (typeof value === "string") {
    const text = expand(field, around, "is needed").trim()
    if (text === "" && value !== "") throw new Unusable(field.says("is empty; is its variable set?"))
    return text as A
  }
  if (Array.isArray(value)) return field.elements().map((element) => filled(element, around)) as A
  return (
    isObject(value) ? Object.fromEntries(field.members().map((member) => [member.key, filled(member, around)])) : value
  ) as A
}
