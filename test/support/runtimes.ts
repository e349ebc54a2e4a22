/** One server on real runtimes. Those other than Node are skipped unless `RUNTIMES_BIN` names their folder. */
import { spawn } from "node:child_process"
import { once } from "node:events"
import { mkdtempSync, rmSync, writeFileSync } from "node:fs"
import { tmpdir } from "node:os"
import { join } from "node:path"
import { build } from "esbuild"
import { fromRoot } from "./process.ts"
import { eventually } from "./wire.ts"

const folder = process.env.RUNTIMES_BIN
const listen = fromRoot("test/fixtures/runtimes/listen.mjs")

/** Bundles as wrangler does. A module of Node's that is reached fails the build. */
export const bundleWorker = (options) =>
  build({
    entryPoints: [fromRoot("test/fixtures/runtimes/worker.mjs")],
    bundle: true,
    format: "esm",
    target: "es2024",
    conditions: ["workerd", "worker", "browser"],
    external: ["cloudflare:*"],
    ...options
  })

const durableObject = `
  durableObjectNamespaces = [(className = "Mcp", uniqueKey = "mcp")],
  durableObjectStorage = (inMemory = void),
  bindings = [(name = "MCP", durableObjectNamespace = "Mcp")],`

/** The worker can reach only the loopback address. */
const workerd = (name: string, date: string, flags: Array<string>, more = "") => ({
  name,
  missing: !folder,
  hasAsyncContext: flags.includes("nodejs_compat"),
  hasNodeModules: false,
  outlivesRequests: more === durableObject,
  command: async (scratch: string) => {
    await bundleWorker({ outfile: join(scratch, "worker.js") })
    const config = `using Workerd = import "/workerd/workerd.capnp";
      const config :Workerd.Config = (
        services = [(name = "main", worker = .worker), (name = "internet", network = (allow = ["127.0.0.1/32"]))],
        sockets = [(name = "http", address = "127.0.0.1:0", http = (), service = "main")]
      );
      const worker :Workerd.Worker = (
        modules = [(name = "worker.js", esModule = embed "worker.js")], ${more}
        compatibilityDate = "${date}",
        compatibilityFlags = ${JSON.stringify(["enable_request_signal", ...flags])}
      );`
    writeFileSync(join(scratch, "config.capnp"), config)
    return [join(folder, "workerd"), "serve", join(scratch, "config.capnp"), "--control-fd=1"]
  }
})

const program = (name: string, missing: boolean, command: () => Array<string>) => ({
  name,
  missing,
  hasAsyncContext: true,
  hasNodeModules: true,
  outlivesRequests: true,
  command
})

export const runtimes = [
  program("Node, with no code from strings", false, () => [
    process.execPath,
    "--disallow-code-generation-from-strings",
    listen
  ]),
  program("Bun", !folder, () => [join(folder, "bun"), "--no-install", listen]),
  program("Deno", !folder, () => [
    join(folder, "deno"),
    "run",
    "--no-lock",
    "--allow-net=127.0.0.1",
    "--allow-env",
    listen
  ]),
  workerd("workerd", "2025-09-01", []),
  workerd("workerd with nodejs_compat", "2026-12-01", ["nodejs_compat"]),
  workerd("a Durable Object", "2025-09-01", [], durableObject)
]

export const startRuntime = async (runtime) => {
  const scratch = mkdtempSync(join(tmpdir(), "sluice-runtime-"))
  const [file, ...args] = await runtime.command(scratch)
  // In a group of its own, since a package's command may be a script that starts the real one.
  const env = { ...process.env, DENO_NO_UPDATE_CHECK: "1", DO_NOT_TRACK: "1" }
  const child = spawn(file, args, { detached: true, env })
  const exited = once(child, "exit")
  const server = {
    root: "",
    output: "",
    stop: async () => {
      if (child.exitCode === null) process.kill(-Number(child.pid), "SIGKILL")
      await exited
      rmSync(scratch, { recursive: true })
    }
  }
  for (const stream of [child.stdout, child.stderr]) stream.on("data", (text) => (server.output += text))
  await once(child, "spawn")
  const port = await eventually(() => {
    if (child.exitCode !== null) throw new Error(`${runtime.name} has exited: ${server.output}`)
    return /"port":(\d+)/.exec(server.output)?.[1]
  }).catch(async (error) => {
    await server.stop()
    throw error
  })
  return Object.assign(server, { root: `http://127.0.0.1:${port}` })
}
