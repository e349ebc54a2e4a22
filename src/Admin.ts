/** Shows an operator how a server is doing, on a port of its own: metrics for Prometheus, and a status page. */
import * as Effect from "effect/Effect"
import * as Layer from "effect/Layer"
import { nodeAdmin } from "#node-admin"
import { InvalidConfig } from "./Errors.ts"
import { Server } from "./Server.ts"

/** Where the admin listener is, and who may read it. */
export interface Options {
  /** The address to listen on. The default is `127.0.0.1`. One that is not loopback needs a `key`. */
  readonly host?: string | undefined
  /** With 0, a free port is chosen. The log has the URL. */
  readonly port: number
  /** What every request must then have, as a bearer token or as the password of Basic authentication. */
  readonly key?: string | undefined
}

/**
 * Makes a layer that serves `/metrics`, `/status.json`, and at `/` a read-only page, for the server that it is given.
 *
 * @example
 * ```ts
 * import * as NodeRuntime from "@effect/platform-node/NodeRuntime"
 * import { Layer } from "effect"
 * import { Server } from "sluice-mcp"
 * import * as Admin from "sluice-mcp/Admin"
 * import * as Http from "sluice-mcp/Http"
 *
 * const server = Http.run({ name: "notes", port: 8081 })
 *
 * NodeRuntime.runMain(Server.launch(Layer.provide(Admin.layer({ port: 9090 }), server)))
 * ```
 */
export const layer = (options: Options): Layer.Layer<never, InvalidConfig, Server> =>
  Layer.effectDiscard(
    Effect.flatMap(
      Server,
      ({ core }) =>
        nodeAdmin?.listen(core, options) ?? new InvalidConfig({ field: "Admin.layer", problem: "needs Node's modules" })
    )
  )
