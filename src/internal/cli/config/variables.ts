/** The `${…}` variables of the hosts' config files. */
import { homedir } from "node:os"
import { basename, dirname, resolve, sep } from "node:path"
import type { Field } from "./document.ts"

/** The file is sound, but this server cannot be started as it asks. The others are served. */
export class Unusable extends Error {}

export interface Surroundings {
  readonly env: NodeJS.ProcessEnv
  /** The project that the file belongs to, if it belongs to one. */
  readonly project: string | undefined
  /** The defaults of VS Code's `inputs`. */
  readonly inputs: ReadonlyMap<string, string>
  readonly warn: (message: string) => void
}

/** A project keeps its file in an editor's folder, or as `.mcp.json`. Those in the home folder are for every project. */
export const projectOf = (file: string): string | undefined => {
  const folder = dirname(resolve(file))
  const isEditors = [".vscode", ".cursor", ".roo"].includes(basename(folder))
  const project = isEditors ? dirname(folder) : basename(file) === ".mcp.json" ? folder : undefined
  return project === homedir() ? undefined : project
}

const predefined = (name: string, project = process.cwd()): string | undefined =>
  new Map([
    ["workspaceFolder", project],
    ["workspaceRoot", project],
    ["cwd", project],
    ["workspaceFolderBasename", basename(project)],
    ["userHome", homedir()],
    ["pathSeparator", sep],
    ["/", sep]
  ]).get(name)

const variable = /\$\{([^{}]+)\}/g

/**
 * The field's text with its variables filled in. With `mayBeUnset`, an unset `${env:X}` is empty, as it is to a host.
 * Elsewhere that would change the meaning: `${env:DATA}/` would be the root folder.
 */
export const expand = (field: Field, around: Surroundings, mayBeUnset = false): string =>
  field.text().replace(variable, (whole, name: string) => {
    const { env, inputs, project, warn } = around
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
    const value = (kind === undefined ? predefined(name, project) : undefined) ?? (given || (fallback ?? given))
    if (value !== undefined) return value
    if (kind === "env" && !mayBeUnset) throw lacks("set that variable")
    if (kind === "env" || bare !== undefined) warn(field.says(`names ${whole}, which is not set`))
    // Without `env:` it may be meant for a shell that the entry starts.
    return kind === "env" ? "" : whole
  })
