/** The servers that the gateway's tests mount, and a gateway in front of them. */
import { once } from "node:events"
import { HttpServerRequest } from "effect/http/HttpServerRequest"
import { onTestFinished } from "vitest"
import * as Auth from "../../src/Auth.ts"
import * as Gateway from "../../src/Gateway.ts"
import { personalServer } from "../fixtures/upstream-personal.mjs"
import { connectClient } from "./clients.ts"
import { accept, open } from "./peer.ts"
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

/** `upstream-personal.mjs` as a target, by "stdio", "mcp" or "sse". */
export const personal = async (transport = "stdio", revision = "2025-11-25") => {
  if (transport === "stdio") return { command: process.execPath, args: [fixture("upstream-personal"), revision] }
  const server = personalServer(revision)
  await once(server.listen(0, "127.0.0.1"), "listening")
  onTestFinished(() => server.close().closeAllConnections())
  return { url: `http://127.0.0.1:${server.address().port}/${transport}` }
}

/** The `caller` option of a server whose callers name themselves in a header, or are anonymous. */
export const byHeader = HttpServerRequest.useSync(({ headers }) => headers["x-caller"] ?? Auth.anonymous)

/** An official client over HTTP. `heard` has every message that it has received, and it answers a question with `name`. */
export const visit = async (kind, root: string, name: string, isKnown = true) => {
  const { client, transport, call } = await connectClient(kind, {
    root,
    headers: isKnown ? { "x-caller": name } : {},
    capabilities: { elicitation: { form: {} } },
    answers: { "elicitation/create": () => accept({ name }) }
  })
  const [heard, deliver] = [[], transport.onmessage]
  // oxlint-disable-next-line unicorn/prefer-add-event-listener
  transport.onmessage = (message, more) => (heard.push(message), deliver(message, more))
  const _meta = kind.stateless ? { "io.modelcontextprotocol/logLevel": "info" } : {}
  const value = async (tool: string, args = {}) => {
    const [params, options] = [{ name: tool, arguments: args, _meta }, { onprogress: () => {} }]
    const result = await (kind.sdk === 1
      ? client.callTool(params, undefined, options)
      : client.callTool(params, options))
    return JSON.parse(result.content[0].text)
  }
  const watch = (uri: string) =>
    kind.stateless
      ? client.listen({
          toolsListChanged: true,
          promptsListChanged: true,
          resourcesListChanged: true,
          resourceSubscriptions: [uri]
        })
      : client.subscribeResource({ uri })
  const lists = async () => {
    const [{ tools }, { prompts }, { resources }] = await Promise.all([
      client.listTools(),
      client.listPrompts(),
      client.listResources()
    ])
    return [tools, prompts, resources].map((list) => list.map((item) => item.name))
  }
  const notices = (pattern: RegExp) => heard.filter(({ method }) => pattern.test(method ?? ""))
  return { name, kind, client, call, heard, value, watch, lists, notices }
}
