/** A server with a login beside the callers' keys, and a provider in the same process that signs anybody in at once. */
import { once } from "node:events"
import { mkdtempSync, readdirSync, rmSync } from "node:fs"
import { createServer } from "node:http"
import type { AddressInfo } from "node:net"
import { tmpdir } from "node:os"
import { join } from "node:path"
import { Tool } from "sluice-mcp"
import * as Auth from "sluice-mcp/Auth"
import * as Cli from "sluice-mcp/Cli"
import { host, keyOf } from "../driver/http.ts"
import { sharedTools } from "../servers/shared-tools.ts"

const provider = createServer((request, response) => {
  const query = new URL(request.url!, "http://provider").searchParams
  if (request.method === "POST") return response.end('{"access_token":"a"}')
  return response.writeHead(302, { location: `${query.get("redirect_uri")}?code=c&state=${query.get("state")}` }).end()
})
await once(provider.listen(0, "127.0.0.1").unref(), "listening")
const url = `http://127.0.0.1:${(provider.address() as AddressInfo).port}`

// The loads serve their hosts' documents on loopback, with a certificate that they have just made.
process.env.NODE_TLS_REJECT_UNAUTHORIZED = "0"

const stateDir = mkdtempSync(join(tmpdir(), "sluice-bench-"))
process.on("exit", () => rmSync(stateDir, { recursive: true, force: true }))

Cli.run({
  name: "login",
  items: [
    ...sharedTools,
    Tool.make("files", { execute: () => `${readdirSync(stateDir, { recursive: true }).length}` })
  ],
  publicUrl: `http://${process.argv.at(-1)}`,
  stateDir,
  auth: Auth.login({
    provider: { authorizationUrl: url, tokenUrl: url, clientId: "bench", claims: async () => ({ sub: "ada" }) },
    allow: () => ({ caller: "user:ada" }),
    privateClientHosts: [host],
    keys: { [keyOf("quiet")]: { caller: "quiet" } }
  })
})
