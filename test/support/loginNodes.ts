/** Servers with a login as real processes, alone or as nodes on Redis, and a host's own site for its metadata document. */
import { execFileSync } from "node:child_process"
import { readFileSync } from "node:fs"
import { createServer } from "node:https"
import { join } from "node:path"
import { onTestFinished } from "vitest"
import { openIdProvider, redirectUri, service, stateFolder } from "./login.ts"
import { bind, freePort, startHttp } from "./process.ts"
import { fixture } from "./programs.ts"
import { documentedAcl, ownRedis, startProxy } from "./redis.ts"

export const loginProgram = fixture("login")

const providerFor = async (kind: string, root: string) => {
  const provider = await (kind === "github" ? service() : openIdProvider(root))
  return [provider, JSON.stringify(provider.options ?? { ...provider.client, url: provider.url })]
}

export const startLogin = async ({ kind = "github", env: more = {} } = {}) => {
  const port = await freePort()
  const root = `http://127.0.0.1:${port}`
  const [provider, PROVIDER] = await providerFor(kind, root)
  const env = { PROVIDER, PUBLIC_URL: root, SLUICE_MCP_STATE_DIR: stateFolder(), ...more }
  const served = { root, provider, program: await startHttp([loginProgram], { port, env }) }
  const restart = async () => {
    await served.program.stop("SIGKILL")
    served.program = await startHttp([loginProgram], { port, env })
  }
  return Object.assign(served, { restart })
}

/** Two nodes behind a proxy that takes turns. `restart` replaces one node at a time, with these `stateKeys`. */
export const startLoginCluster = async ({ kind = "github", env: more = {}, program = "redis-server" } = {}) => {
  const redis = await ownRedis(program, "--user", ...documentedAcl.slice(2))
  const REDIS_URL = redis.url.replace("//", "//mcp:password@")
  const nodes = [{ root: "" }, { root: "" }]
  const { root } = await startProxy(...nodes)
  const [provider, PROVIDER] = await providerFor(kind, root)
  const stateDir = stateFolder()
  const restart = async (STATE_KEYS = "1") => {
    const env = {
      PROVIDER,
      PUBLIC_URL: root,
      REDIS_URL,
      STATE_KEYS,
      SLUICE_MCP_STATE_DIR: stateDir,
      ...more
    }
    for (const node of nodes) {
      await node.program?.stop("SIGTERM")
      node.program = await startHttp([loginProgram], { env })
      node.root = node.program.root
    }
  }
  await restart()
  return { root, nodes, redis, provider, stateDir, restart }
}

/** An https server on loopback. `env` makes a server trust it. `respond` may answer in the place of the document. */
export const startClientSite = async () => {
  const [key, cert] = ["key.pem", "cert.pem"].map((name) => join(stateFolder(), name))
  const request = "req -x509 -newkey rsa:2048 -nodes -days 1 -subj /CN=localhost -addext subjectAltName=IP:127.0.0.1"
  execFileSync("openssl", [...request.split(" "), "-keyout", key, "-out", cert], { stdio: "ignore" })
  const site = { requests: [], connections: 0, respond: undefined, metadata: {} }
  const server = createServer({ key: readFileSync(key), cert: readFileSync(cert) }, ({ url }, response) => {
    site.requests.push(url)
    const document = {
      client_id: site.origin + url,
      client_name: "Documented",
      redirect_uris: [redirectUri],
      ...site.metadata
    }
    if (!site.respond?.(url, response, document)) response.end(JSON.stringify(document))
  })
  server.keepAliveTimeout = 600_000
  server.on("connection", (socket) => (site.connections++, socket.on("close", () => site.connections--)))
  site.origin = `https://127.0.0.1:${await bind(server)}`
  onTestFinished(() => server.close().closeAllConnections())
  return Object.assign(site, {
    url: `${site.origin}/client.json`,
    env: { NODE_EXTRA_CA_CERTS: cert, CLIENT_HOST: "127.0.0.1" }
  })
}
