/** Writes the API reference to docs/api.md and docs/api, and fails if a description or an example is missing. */
import { mkdirSync, rmSync, writeFileSync } from "node:fs"
import { join } from "node:path"
import { fileURLToPath } from "node:url"
import { referenceOf } from "./reference-pages.mjs"

const root = fileURLToPath(new URL("..", import.meta.url))
const { pages, problems } = referenceOf(root)

rmSync(join(root, "docs/api"), { recursive: true, force: true })
mkdirSync(join(root, "docs/api"))
for (const [path, text] of Object.entries(pages)) writeFileSync(join(root, path), text)

for (const problem of problems) console.error(problem)
if (problems.length > 0) process.exitCode = 1
