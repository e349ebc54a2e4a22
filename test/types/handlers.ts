/** What the layer of a handler does not provide, `handlerFor` must. */
import { createServer } from "node:http"
import * as Context from "effect/Context"
import * as Effect from "effect/Effect"
import * as Layer from "effect/Layer"
import Fastify from "fastify"
import { Tool } from "sluice-mcp"
import * as Auth from "sluice-mcp/Auth"
import * as Http from "sluice-mcp/Http"
import { Db, is, User } from "./support.ts"

declare const db: Layer.Layer<Db>
declare const user: Layer.Layer<User>
const query = Tool.make("query", { handler: () => Db.use(({ names }) => Effect.map(names, String)) })
const whoami = Tool.make("whoami", { handler: () => User.useSync(({ id }) => id) })
const items = [query, whoami]
const ann = Context.make(User, { id: "ann" })
type Web = Http.WebHandler["handler"]

is<Http.Handlers<Http.NodeHandler>>()(Http.toNodeHandler({}))
is<Http.Handlers<Http.NodeHandler>>()(Http.toNodeHandler({ items }, Layer.merge(db, user)))
is<Http.Handlers<Http.NodeHandler, User>>()(Http.toNodeHandler({ items }, db))
is<Http.Handlers<Http.NodeHandler, Db | User>>()(Http.toNodeHandler({ items }, Layer.empty))
is<Http.Handlers<Http.NodeHandler, Db | User>>()(Http.toNodeHandler({ items }))
is<Http.Handlers<Web>>()(Http.toWebHandler({ items }, Layer.merge(db, user)))
is<Http.Handlers<Web, User>>()(Http.toWebHandler({ items }, db))
is<Http.Handlers<Web, Db | User>>()(Http.toWebHandler({ items }))

const partial = Http.toNodeHandler({ items }, db)
partial.handlerFor({ caller: "ann", services: ann })
partial.handlerFor({ services: Context.add(ann, Db, { names: Effect.succeed([]) }) })
// @ts-expect-error: nothing provides User
createServer(partial.handler)
// @ts-expect-error: no services
partial.handlerFor({ caller: "ann" })
// @ts-expect-error: no User
partial.handlerFor({ services: Context.empty() })
// @ts-expect-error: a layer would have to be built for each request
partial.handlerFor({ services: user })

const whole = Http.toNodeHandler({ items: [query] }, db)
whole.handlerFor({ caller: Auth.anonymous })
whole.handlerFor({ auth: { caller: "ann", scopes: [] }, services: ann })
createServer(whole.handler)
Fastify().all("/mcp", whole.handler)
// @ts-expect-error: that is for toWebHandler
void whole.handler(new Request("http://localhost"), new Response())

// The ways in which a program may name the types of `toWebHandler`.
export const annotated: Http.WebHandler = Http.toWebHandler<typeof query>({ items: [query] }, db)
declare const returned: ReturnType<typeof Http.toWebHandler>
export const derived: Http.WebHandler = returned
