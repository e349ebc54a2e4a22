/** The examples as programs, and a folder for them to work in. */
import { mkdirSync, mkdtempSync, realpathSync, rmSync, writeFileSync } from "node:fs"
import { tmpdir } from "node:os"
import { dirname, join } from "node:path"
import { onTestFinished } from "vitest"
import { fromRoot, start } from "./process.ts"
import { eventually } from "./wire.ts"

export const example = (name: string) => fromRoot(`build/examples/${name}.js`)

/** Starts an example that is an HTTP application, on a free loopback port. */
export const startApplication = async (name: string, env = {}) => {
  const program = start([example(name)], { env: { OTEL_EXPORTER_OTLP_ENDPOINT: "", ...env, PORT: "0" } })
  let stdout = ""
  program.child.stdout.on("data", (text) => (stdout += text))
  const root: string = await eventually(() => {
    if (program.child.exitCode !== null) throw new Error(`The application has exited: ${stdout}${program.stderr}`)
    return /Listening on (http:\/\/[\d.:]+)/.exec(stdout)?.[1]
  })
  return Object.assign(program, { root })
}

/** A folder with these files, until the test ends. Its parent is the test's too, for files named `../x`. */
export const makeFolder = (files: Record<string, string | Uint8Array>) => {
  const parent = realpathSync(mkdtempSync(join(tmpdir(), "workspace-")))
  onTestFinished(() => rmSync(parent, { recursive: true }))
  const root = join(parent, "root")
  mkdirSync(root)
  for (const [path, contents] of Object.entries(files)) {
    mkdirSync(dirname(join(root, path)), { recursive: true })
    writeFileSync(join(root, path), contents)
  }
  return root
}
