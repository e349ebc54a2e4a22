/** The application's own authentication, which knows nothing of MCP. */
import * as Context from "effect/Context"
import * as Effect from "effect/Effect"
import * as HttpRouter from "effect/http/HttpRouter"
import { HttpServerRequest } from "effect/http/HttpServerRequest"
import * as HttpServerResponse from "effect/http/HttpServerResponse"

export type Role = "reader" | "editor" | "admin"

export class CurrentUser extends Context.Service<
  CurrentUser,
  { readonly id: string; readonly tenant: string; readonly role: Role }
>()("hosted/CurrentUser") {}

/** Stands in for a table of API keys. Here a user's key is their id, so these protect nothing. */
const users = new Map<string, CurrentUser["Service"]>()
for (const tenant of ["north", "south"]) {
  for (const role of ["reader", "editor", "admin"] as const) {
    users.set(`Bearer ${tenant}-${role}`, { id: `${tenant}-${role}`, tenant, role })
  }
}

const unauthorized = HttpServerResponse.empty({ status: 401, headers: { "www-authenticate": "Bearer" } })

export const authenticate = HttpRouter.middleware<{ provides: CurrentUser }>()((route) =>
  Effect.flatMap(HttpServerRequest, ({ headers }) => {
    const user = users.get(headers.authorization ?? "")
    return user === undefined ? Effect.succeed(unauthorized) : Effect.provideService(route, CurrentUser, user)
  })
)

export const hasRole = (...roles: ReadonlyArray<Role>) => CurrentUser.useSync(({ role }) => roles.includes(role))
