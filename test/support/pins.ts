/** Upstreams whose definitions a test changes, and the files that pin them. */
import { existsSync, readFileSync, renameSync } from "node:fs"
import { join } from "node:path"
import { makeFolder } from "./folder.ts"
import { fixture } from "./programs.ts"

export const tool = (name: string, description = "Does it.", more = {}) => ({
  name,
  description,
  inputSchema: { type: "object" },
  ...more
})

export const pinning = () => {
  const { cwd, save } = makeFolder()
  const [pins, withheld] = [join(cwd, "pins.json"), join(cwd, "pins.withheld.json")]
  const replace = (name: string, value: unknown) =>
    renameSync(save("draft", typeof value === "string" ? value : JSON.stringify(value)), join(cwd, name))
  const upstream = (name: string, defined) => {
    const define = (next) => replace(`${name}.defined`, next)
    define(defined)
    const env = { DEFINED_IN: join(cwd, `${name}.defined`) }
    return { define, target: { command: process.execPath, args: [fixture("upstream-changing")], env } }
  }
  const serversIn = (path: string) => (existsSync(path) ? JSON.parse(readFileSync(path, "utf8")).servers : undefined)
  return {
    cwd,
    pins,
    withheld,
    replace,
    upstream,
    pinned: () => serversIn(pins),
    recorded: () => serversIn(withheld),
    pin: (servers) => replace("pins.json", { version: 1, servers })
  }
}
