/** A host's file may list the very proxy that reads it, which must not start itself without end. */
import { existsSync, realpathSync } from "node:fs"
import { resolve } from "node:path"
import { digest } from "../../base/platform.ts"
import type { Address } from "../../client/target.ts"

/** Holds a digest for each config file that a proxy above this process serves. */
const variable = "SLUICE_MCP_PARENTS"

const markOf = (file: string): string => digest(existsSync(file) ? realpathSync(file) : file)

/** `urls` are the roots at which this proxy listens. */
export const isThisProxy = (target: Address, file: string, urls: ReadonlyArray<string>): boolean => {
  if ("url" in target) return urls.some((root) => `${new URL(target.url).href}/`.startsWith(`${root}/`))
  const args = (target.args ?? []).flatMap((arg) => (arg.startsWith("--config=") ? ["--config", arg.slice(9)] : arg))
  const named = args.filter((_, index) => args[index - 1] === "--config")
  return args.includes("proxy") && named.some((path) => markOf(resolve(target.cwd ?? "", path)) === markOf(file))
}

/** A script or a shell can hide the proxy from `isThisProxy`. The mark then stops it one level down. */
export const marked = (target: Address, file: string, env: NodeJS.ProcessEnv): Address =>
  "url" in target
    ? target
    : { ...target, env: { ...target.env, [variable]: `${env[variable] ?? ""} ${markOf(file)}`.trim() } }

export const isServedAbove = (file: string, env: NodeJS.ProcessEnv): boolean =>
  env[variable]?.split(" ").includes(markOf(file)) ?? false
