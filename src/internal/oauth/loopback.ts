/**
 * Serves pages to the user of this machine, for a process that has no HTTP server of its own. `package.json` maps
 * `#node-loopback` to this file where Node's modules exist.
 */
import { once } from "node:events"
import { createServer, type IncomingMessage } from "node:http"
import type { AddressInfo } from "node:net"
import { maxFormBytes } from "../base/bounds.ts"
import { codeOf } from "../base/outbound.ts"
import { readBody } from "../limits/body.ts"
import { OAuthFailure } from "./fetch.ts"
import type { PageResponse, Pages } from "./page.ts"

const portVariable = "SLUICE_MCP_CALLBACK_PORT"

export interface Listening {
  readonly root: string
  readonly close: () => void
}

const refusal = (status: number): PageResponse => ({ status, headers: {}, body: "" })

const answer = async (message: IncomingMessage, root: string, pages: Pages): Promise<PageResponse> => {
  // A page that has rebound its own name to this address sends that name.
  if (`http://${message.headers.host}` !== root) return refusal(403)
  const body = await readBody(message, maxFormBytes)
  if (typeof body === "string") return refusal(413)
  const { pathname, searchParams: query } = new URL(`${root}${message.url}`)
  const [method, headers] = [message.method!, message.headers as Record<string, string>]
  return pages({
    method,
    path: pathname.replace(/\/$/, ""),
    query,
    headers,
    body: new TextDecoder().decode(body),
    root
  })
}

/** It does not keep the process alive. */
const listen = async (pages: Pages): Promise<Listening> => {
  const port = process.env[portVariable]?.trim() || "0"
  const server = createServer({ requestTimeout: 30_000 }).unref()
  server.maxConnections = 32
  try {
    await once(server.listen(Number(port), "127.0.0.1"), "listening")
  } catch (error) {
    throw new OAuthFailure(`No port is free for the browser to come back to (${codeOf(error)}); check ${portVariable}`)
  }
  const root = `http://127.0.0.1:${(server.address() as AddressInfo).port}`
  server.on("request", (message, response) => {
    void answer(message, root, pages)
      .catch(() => refusal(500))
      .then(({ status, headers, cookies = [], body }) =>
        response.writeHead(status, { ...headers, "set-cookie": [...cookies], connection: "close" }).end(body)
      )
  })
  return { root, close: () => void server.close() }
}

export const nodeLoopback: { readonly listen: typeof listen } | undefined = { listen }
