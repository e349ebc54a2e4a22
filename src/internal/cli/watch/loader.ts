/** Loads a module afresh, and knows when one of its files has been saved. */
import { createRequire, register } from "node:module"
import { pathToFileURL } from "node:url"
import { MessageChannel } from "node:worker_threads"
import { messageOf } from "../../base/mistake.ts"
import { loadModule, type ServerModule } from "../module.ts"
import { Files } from "../reload.ts"
import { say } from "../terminal.ts"
import { type Imported, isOwnFile, stampOf, versionParameter } from "./files.ts"

export interface Loader {
  readonly load: () => Promise<ServerModule>
  /** Whether a file has been saved since this was last asked. */
  readonly saved: () => boolean
}

export const makeLoader = (path: string): Loader => {
  const require = createRequire(import.meta.url)
  // The bundler decides where this file lands, so the way to the hooks starts at the package's root.
  const library = new URL("dist/", pathToFileURL(require.resolve("sluice-mcp/package.json"))).href
  const stamps = new Files()
  const note = ([url, stamp]: Imported): void => stamps.noteFirst(url, stamp)
  const { port1, port2: port } = new MessageChannel()
  port1.on("message", note).unref()
  register("./internal/cli/watch/hooks.js", library, { data: { port, library }, transferList: [port] })

  /** CommonJS has a cache of its own, which the hooks do not see. */
  const required = (): Array<string> =>
    Object.keys(require.cache).filter((file) => isOwnFile(pathToFileURL(file).href, library))
  const noteRequired = (): void => {
    for (const { href } of required().map((file) => pathToFileURL(file))) note([href, stampOf(href)])
  }

  // What a version throws outside any call would end the process, and with it the host's connection.
  process.on("uncaughtException", (error) =>
    say(`Nothing caught this error, and ${path} serves on: ${messageOf(error)}`)
  )

  let version = 0
  return {
    load: () => {
      for (const file of required()) delete require.cache[file]
      return loadModule(path, `?${versionParameter}=${++version}`).finally(noteRequired)
    },
    saved: () => stamps.saved()
  }
}
