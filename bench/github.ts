/** GitHub's description of its REST API. Its package takes 400 MB, so it is installed into a cache folder on first need. */
import { execSync } from "node:child_process"
import { existsSync, mkdirSync, writeFileSync } from "node:fs"
import { join } from "node:path"
import { fileURLToPath } from "node:url"

const version = "24.0.0"
const cache = fileURLToPath(new URL(`../../node_modules/.cache/github-api-${version}`, import.meta.url))

/** The path of the document. `GITHUB_OPENAPI` names a copy that is already there. */
export const githubDocument = (): string => {
  if (process.env.GITHUB_OPENAPI) return process.env.GITHUB_OPENAPI
  const path = join(cache, "node_modules/@octokit/openapi/generated/api.github.com.json")
  if (existsSync(path)) return path
  mkdirSync(cache, { recursive: true })
  writeFileSync(join(cache, "package.json"), JSON.stringify({ dependencies: { "@octokit/openapi": version } }))
  execSync("npm install --ignore-scripts --no-audit --no-fund", { cwd: cache, stdio: ["ignore", "ignore", "inherit"] })
  return path
}
