/** What an item needs is what its server needs. */
import * as Effect from "effect/Effect"
import * as HttpRouter from "effect/http/HttpRouter"
import type { HttpServer } from "effect/http/HttpServer"
import { HttpServerRequest } from "effect/http/HttpServerRequest"
import * as Layer from "effect/Layer"
import type * as Schema from "effect/Schema"
import * as Stream from "effect/Stream"
import { Ask, Call, Prompt, Registry, Resource, Server, Tool } from "sluice-mcp"
import * as Cli from "sluice-mcp/Cli"
import * as Http from "sluice-mcp/Http"
import { Db, Flags, is, needs, User } from "./support.ts"

declare const db: Layer.Layer<Db>
declare const user: Layer.Layer<User>
declare const http: Layer.Layer<HttpServer>
const names = Db.use(({ names }) => names)
const id = User.useSync(({ id }) => id)
const on = Flags.useSync(({ on }) => on)
const text = Effect.succeed("")
const query = Tool.make("query", { handler: () => names })
const whoami = Tool.make("whoami", { handler: () => id })

needs<Db>()(query)
needs<Db | Flags>()(Tool.make("t", { visible: on, handler: () => names }))
// @ts-expect-error: the check itself can fail
needs<never>()(query)

const given = Effect.all([Call.Call, Effect.scope, Registry.Registry, Server.Server, Ask.roots("roots")])
needs<never>()(Tool.make("t", { handler: () => Effect.as(given, "") }))

declare const lookedUp: Schema.Codec<{ readonly a: string }, { readonly a: string }, Db, User>
needs<Db>()(Tool.make("t", { input: lookedUp, handler: () => text }))
needs<User>()(Tool.make("t", { output: lookedUp, handler: () => Effect.succeed({ a: "" }) }))

needs<Db | User | Flags>()(
  Resource.make("a://b", { name: "b", visible: on, changes: Stream.fromEffect(names), handler: () => id })
)
needs<Db>()(Resource.template("a://{b}", { name: "b", list: Effect.as(names, []), handler: () => text }))
needs<Db>()(
  Resource.template("a://{b}", { name: "b", list: Stream.drain(Stream.fromEffect(names)), handler: () => text })
)
needs<User>()(Resource.template("a://{b}", { name: "b", changes: () => Stream.fromEffect(id), handler: () => text }))
needs<Db | User>()(
  Resource.template("a://{b}/{c}", {
    name: "b",
    complete: { b: () => names, c: (typed, others) => Effect.map(id, (id) => [id, typed.trim(), others.b ?? ""]) },
    handler: () => text
  })
)
needs<never>()(
  Resource.template("a://{b}", { name: "b", complete: { b: (typed) => Effect.succeed([typed]) }, handler: () => text })
)
needs<Db | User>()(
  Prompt.make("p", {
    input: lookedUp,
    complete: { a: (typed) => Effect.map(id, (id) => [id + typed]) },
    handler: () => text
  })
)

const stdio = Server.runStdio({ items: [query, whoami], middleware: (run) => Effect.andThen(on, run) })
is<Db | User | Flags>()(null as unknown as Layer.Services<typeof stdio>)
void Effect.runPromise(Server.launch(Layer.provide(Server.runStdio({ items: [query] }), db)))
// @ts-expect-error: no Db
void Effect.runPromise(Server.launch(Server.runStdio({ items: [query] })))
const registering = Registry.Registry.use(({ register }) => register(query))
is<Db | Registry.Registry>()(null as unknown as Effect.Services<typeof registering>)

Cli.run({ items: [query, whoami] }, Layer.merge(db, user))
// @ts-expect-error: no services
Cli.run({ items: [query] })
// @ts-expect-error: no User
Cli.run({ items: [query, whoami] }, db)
// @ts-expect-error: no Db
Http.toWebHandler({ items: [query] }).handler(new Request("http://localhost"))

const header = Tool.make("header", { handler: () => HttpServerRequest.useSync(({ url }) => url) })
void Effect.runPromise(Layer.launch(Http.run({ items: [header] })))
// @ts-expect-error: stdio has no HTTP request
Cli.run({ items: [header] })

const authenticate = HttpRouter.middleware<{ provides: User }>()((route) =>
  Effect.provideService(route, User, { id: "" })
)
const routes = Http.routes({ items: [query, whoami] })
const launch = <A, E>(layer: Layer.Layer<A, E, Db | HttpServer>) => Layer.launch(Layer.provide(layer, [db, http]))
HttpRouter.serve(Layer.provide(routes, authenticate.layer)).pipe(launch)
// @ts-expect-error: the middleware is forgotten
HttpRouter.serve(routes).pipe(launch)
// @ts-expect-error: `caller` needs it too
HttpRouter.serve(Http.routes({ items: [query], caller: id })).pipe(launch)
