/**
 * Notes for several tenants, served from inside an ordinary Effect HTTP application on 127.0.0.1:$PORT.
 * Connect to /mcp with a key from hosted/users.ts, such as `Authorization: Bearer north-admin`.
 */
import { createServer } from "node:http"
import * as NodeHttpServer from "@effect/platform-node/NodeHttpServer"
import * as NodeRuntime from "@effect/platform-node/NodeRuntime"
import * as Effect from "effect/Effect"
import * as HttpRouter from "effect/http/HttpRouter"
import * as HttpServerResponse from "effect/http/HttpServerResponse"
import * as Layer from "effect/Layer"
import * as Http from "sluice-mcp/Http"
import { Audit, audited } from "./hosted/audit.ts"
import { items } from "./hosted/items.ts"
import { Notes } from "./hosted/notes.ts"
import { authenticate, CurrentUser } from "./hosted/users.ts"

const mcp = Http.routes({
  name: "notes",
  version: "1.0.0",
  items,
  listChanged: true,
  middleware: audited,
  // Sessions, rate limits and half-answered questions belong to the caller, and no other can use them.
  caller: CurrentUser.useSync(({ id }) => id)
})

const me = HttpRouter.add("GET", "/me", Effect.flatMap(CurrentUser, HttpServerResponse.json))

// Without `authenticate`, nothing provides `CurrentUser`, and the program does not compile.
const routes = Layer.provide(Layer.merge(mcp, me), authenticate.layer)

HttpRouter.serve(routes, { disableLogger: true }).pipe(
  Layer.provide([Notes.layer, Audit.layer]),
  Layer.provide(NodeHttpServer.layer(createServer, { host: "127.0.0.1", port: Number(process.env.PORT ?? 8081) })),
  Layer.launch,
  NodeRuntime.runMain
)
