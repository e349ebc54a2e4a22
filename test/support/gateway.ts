/** The servers that the gateway's tests mount, and a gateway in front of them. */
import * as Gateway from "../../src/Gateway.ts"
import { open } from "./peer.ts"
import { fixture } from "./programs.ts"

export const older = (defines = {}, env = {}) => ({
  command: process.execPath,
  args: [fixture("upstream-older")],
  env: { DEFINES: JSON.stringify(defines), ...env }
})

export const newer = () => ({ command: process.execPath, args: [fixture("upstream-newer")] })

/** A client in memory, of a server with these items. `call` gives the reply, and `value` the JSON in its text. */
export const serving = async (revision, items, options = {}, client = {}) => {
  const peer = await open(revision, { items, logging: true, ...options }, client)
  const call = (name, args = {}, more = {}) => peer.request("tools/call", { name, arguments: args, ...more })
  const value = async (name, args = {}) => JSON.parse((await call(name, args)).result.content[0].text)
  const list = async (kind) =>
    (await peer.request(kind === "resourceTemplates" ? "resources/templates/list" : `${kind}/list`)).result[kind]
  return { ...peer, call, value, list, names: async () => (await list("tools")).map(({ name }) => name) }
}

export const through = (revision, target, mount = {}, options = {}, client = {}) =>
  serving(revision, [Gateway.mount(target, mount)], options, client)

export const isRunning = (pid: number) => {
  try {
    return process.kill(pid, 0)
  } catch {
    return false
  }
}
