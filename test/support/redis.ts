/** A Redis server of the tests' own, the nodes that use it, and what stands between them and their clients. */
import { execFile, spawn, spawnSync } from "node:child_process"
import { once } from "node:events"
import { mkdtempSync, readFileSync, rmSync } from "node:fs"
import * as Http from "node:http"
import * as Net from "node:net"
import { tmpdir } from "node:os"
import { join } from "node:path"
import { promisify } from "node:util"
import { afterAll, beforeAll, describe, it, onTestFinished } from "vitest"
import { post, replyIn } from "./http.ts"
import { bind, freePort, fromRoot, startHttp } from "./process.ts"
import { call, eventually, textOf } from "./wire.ts"

export { bind, freePort }

/** The words of the command in the docs that makes a user for a node. */
export const documentedAcl = /^ACL SETUSER [^`]+/m
  .exec(readFileSync(fromRoot("docs/redis.md"), "utf8"))[0]
  .trim()
  .split(/\s+/)

const installed = spawnSync("redis-server", ["--version"]).status === 0

const describeIf = (present: boolean, lack: string, title: string, body: () => void) => {
  if (present) return describe(title, body)
  const reason = `"${title}" needs ${lack}`
  if (process.env.REQUIRE_REDIS === "1") return it(title, () => Promise.reject(new Error(reason)))
  process.stderr.write(`Skipped: ${reason}\n`)
  return it.skip(title, () => {})
}

/** `describe`, where `redis-server` is installed. Elsewhere the tests are skipped, or fail under `REQUIRE_REDIS=1`. */
export const describeRedis = (title: string, body: () => void) =>
  describeIf(installed, "redis-server, which is not installed", title, body)

/** `describeRedis`, and once more for the Redis 6.2 whose path is in `REDIS_6_SERVER`. */
export const describeEachRedis = (title: string, body: (program: string) => void) => {
  const old = process.env.REDIS_6_SERVER
  describeRedis(title, () => body("redis-server"))
  describeIf(installed && Boolean(old), "Redis 6.2's path in REDIS_6_SERVER", `${title} (Redis 6.2)`, () => body(old))
}

const startRedis = async (program = "redis-server", more: Array<string> = []) => {
  const dir = mkdtempSync(join(tmpdir(), "sluice-redis-"))
  const port = await freePort()
  let child
  let exited
  const redis = {
    port,
    url: `redis://127.0.0.1:${port}`,
    /** Runs one command, and gives the lines of its reply. */
    cli: async (...args) => {
      const { stdout } = await promisify(execFile)("redis-cli", ["-p", `${port}`, ...args])
      return stdout.split(/\r?\n/).filter(Boolean)
    },
    start: async () => {
      const flags = ["--bind", "127.0.0.1", "--port", `${port}`, "--dir", dir, "--save", "", "--appendonly", "no"]
      child = spawn(program, [...flags, ...more])
      exited = once(child, "exit")
      let output = ""
      child.stdout.on("data", (chunk) => (output += chunk))
      await eventually(() => {
        if (child.exitCode !== null) throw new Error(`Redis has exited: ${output}`)
        return output.includes("Ready to accept connections")
      })
    },
    signal: (signal: NodeJS.Signals) => void child.kill(signal),
    /** With `save`, the next start finds the data. */
    stop: async ({ save = false } = {}) => {
      if (save) await redis.cli("SAVE")
      else rmSync(join(dir, "dump.rdb"), { force: true })
      child.kill("SIGKILL")
      await exited
    },
    remove: () => redis.stop().then(() => rmSync(dir, { recursive: true }))
  }
  await redis.start()
  return redis
}

/** A Redis for one test, with `flags` on its command line. */
export const ownRedis = async (program?: string, ...flags: Array<string>) => {
  const redis = await startRedis(program, flags)
  onTestFinished(() => redis.remove())
  return redis
}

export const startNode = (name: string, url: string, { prefix, ...options } = {}) =>
  startHttp([fromRoot("test/fixtures/node.mjs")], {
    env: { NODE_NAME: name, REDIS_URL: url, PREFIX: prefix },
    ...options
  })

/** Redis, and a node for each name, for the length of the enclosing suite. */
export const useCluster = (...names: Array<string>) => {
  const cluster = {}
  beforeAll(async () => {
    cluster.redis = await startRedis()
    await Promise.all(
      names.map(async (name) => (cluster[name] = await startNode(name, cluster.redis.url, { keep: true })))
    )
  })
  afterAll(() => Promise.all([...names.map((name) => cluster[name]?.stop()), cluster.redis?.remove()]))
  return cluster
}

/** A session's requests, sent to one particular node. */
export const at = ({ root }, { headers }) => {
  const url = `${root}/mcp`
  const ask = async (message) => replyIn(await post(url, message, headers))
  return {
    ask,
    call: async (name: string, args?) => textOf(await ask(call(1, name, args))),
    post: (message) => post(url, message, headers),
    get: (more = {}) => fetch(url, { headers: { ...headers, accept: "text/event-stream", ...more } }),
    end: () => fetch(url, { method: "DELETE", headers })
  }
}

export const healthOf = async ({ root }) => {
  const response = await fetch(`${root}/health`)
  return { code: response.status, ...(await response.json()) }
}

export const untilHealthy = (...nodes) =>
  Promise.all(nodes.map((node) => eventually(async () => (await healthOf(node)).code === 200)))

/** A round-robin proxy that knows nothing of MCP. It tries the next node when a connection fails before any response. */
export const startProxy = async (...nodes) => {
  const agent = new Http.Agent({ keepAlive: true })
  let turn = 0
  const server = Http.createServer(async (request, response) => {
    const body = Buffer.concat(await request.toArray().catch(() => []))
    const { method, headers } = request
    const forward = (index: number, tries: number) => {
      const upstream = Http.request(`${nodes[index % nodes.length].root}${request.url}`, { method, headers, agent })
      upstream.on("response", (reply) => {
        const { connection: _, ...rest } = reply.headers
        response.writeHead(reply.statusCode, rest).flushHeaders()
        reply.on("error", () => response.destroy()).pipe(response)
      })
      upstream.on("error", () => {
        if (response.headersSent || response.destroyed || tries === 1) response.destroy()
        else forward(index + 1, tries - 1)
      })
      response.on("close", () => response.writableEnded || upstream.destroy())
      upstream.end(body)
    }
    forward(turn++, 2 * nodes.length)
  })
  const root = `http://127.0.0.1:${await bind(server)}`
  onTestFinished(() => {
    server.close().closeAllConnections()
    agent.destroy()
  })
  return { root }
}

/** The network between one node and Redis. It counts the commands that pass, and can fail. */
export const startWire = async ({ port }) => {
  const sockets = new Set<Net.Socket>()
  /** Both ends of each connection that has subscribed. */
  const subscribed = new Set<Net.Socket>()
  const wire = {
    url: "",
    /** Where new connections go, as a name does that follows the primary. */
    port,
    commands: [],
    pings: 0,
    /** When the node last wrote to each connection. */
    spokeAt: new Map<Net.Socket, number>(),
    refusing: false,
    /** Closes the connections. */
    cut: () => sockets.forEach((socket) => socket.destroy()),
    /** Leaves the connections open, and carries nothing more on them. */
    mute: () => sockets.forEach((socket) => socket.unpipe()),
    /** The same, for only the subscribers' connections, or only the others. */
    muteOnly: (kind: "subscriber" | "commands") =>
      sockets.forEach((socket) => subscribed.has(socket) === (kind === "subscriber") && socket.unpipe())
  }
  const server = Net.createServer((node) => {
    if (wire.refusing) return node.destroy()
    const redis = Net.connect(wire.port, "127.0.0.1")
    for (const [from, to] of [
      [node, redis],
      [redis, node]
    ]) {
      sockets.add(from)
      from
        .setNoDelay()
        .on("error", () => {})
        .on("close", () => to.destroy())
        .pipe(to)
    }
    node.on("data", (chunk) => {
      wire.spokeAt.set(node, performance.now())
      for (const [, name] of chunk.toString().matchAll(/\*\d+\r\n\$\d+\r\n(\w+)\r\n/g)) {
        if (/^subscribe$/i.test(name)) subscribed.add(node).add(redis)
        if (name === "PING" || name === "HELLO") wire.pings++
        else wire.commands.push(name)
      }
    })
  })
  wire.url = `redis://127.0.0.1:${await bind(server)}`
  onTestFinished(() => {
    server.close()
    wire.cut()
  })
  return wire
}
