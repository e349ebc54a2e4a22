/** The server under the soak, with default limits. Its parent asks for a census over IPC. */
import * as Effect from "effect/Effect"
import { formatAddress, HttpServer } from "effect/http/HttpServer"
import * as Layer from "effect/Layer"
import * as Logger from "effect/Logger"
import * as Schema from "effect/Schema"
import * as Stream from "effect/Stream"
import { Ask, Call, Resource, Server, Tool } from "sluice-mcp"
import * as Http from "sluice-mcp/Http"
import { caller, sharedTools } from "../servers/shared-tools.ts"
import { instruments, middleware, skipAnHour, takeCensus } from "./census.ts"

const text = Schema.Struct({ text: Schema.String })
const Confirmation = Schema.Struct({ ok: Schema.Boolean })
const ask = ({ text }: { readonly text: string }) =>
  Effect.map(Ask.form("confirm", { message: text, schema: Confirmation }), ({ ok }) => `ok=${ok}`)
/** Gives up its question and then hangs, since a tool's timeout pauses during an ask. */
const nag = (input: { readonly text: string }) => Effect.andThen(Effect.timeoutOption(ask(input), 25), Effect.never)

const items = [
  ...sharedTools,
  Tool.make("nap", { input: text, handler: ({ text }) => Effect.delay(Effect.succeed(text), 1) }),
  Tool.make("crash", { handler: () => Effect.die(new Error("crash")) }),
  // Only a cancel ends it, and not the hour that a census skips.
  Tool.make("hold", { timeout: "1 day", handler: () => Effect.andThen(Call.progress(1), Effect.never) }),
  Tool.make("confirm", { input: text, handler: ask }),
  Tool.make("nag", { input: text, timeout: 25, handler: nag }),
  Resource.template("notes://{id}", { name: "note", handler: () => Effect.succeed(""), changes: () => Stream.never })
]
const options = { items, middleware, listChanged: true }

const [transport, maxSessions] = process.argv.slice(2)

const report = (root: string) =>
  Server.Server.useSync(({ stats }) => {
    process.on("message", () => {
      skipAnHour()
      void takeCensus(Effect.runSync(stats)).then((census) => process.send?.(census))
    })
    process.send?.(root)
  })

const overStdio = Layer.provide(Layer.effectDiscard(report("")), Server.runStdio(options))
const overHttp = Layer.provide(
  Layer.effectDiscard(HttpServer.use(({ address }) => report(formatAddress(address)))),
  // Expired sessions are swept four times in each timeout.
  Http.run({
    ...options,
    caller,
    port: 0,
    capacity: { maxSessions: Number(maxSessions), sessionTimeout: "10 seconds" }
  })
)

process.on("disconnect", () => process.exit(1))
const server = transport === "stdio" ? overStdio : overHttp
// Every `crash` would be logged, and bury a real failure.
await Effect.runPromise(Server.launch(server).pipe(Effect.provide(Layer.merge(instruments, Logger.layer([])))))
