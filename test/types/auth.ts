import * as Effect from "effect/Effect"
import * as Redacted from "effect/Redacted"
import * as Auth from "sluice-mcp/Auth"
import { Unauthorized } from "sluice-mcp/Errors"
import { Db, is } from "./support.ts"

const authorizationServers = ["https://login.example"]
const verify = (token: Redacted.Redacted): Effect.Effect<Auth.Credentials, Unauthorized, Db> =>
  Effect.as(Db, { caller: Redacted.value(token), scopes: [] })

is<Auth.Auth<Db>>()(Auth.make({ authorizationServers, verify }))
is<Auth.Auth>()(Auth.make({ authorizationServers, verify: async ({ value }) => (value ? { caller: value } : null) }))
is<Auth.Auth>()(
  Auth.make({
    authorizationServers,
    verify: ({ value }) => (value ? Effect.succeed({ caller: value, scopes: [] }) : Effect.fail(new Unauthorized()))
  })
)

is<Auth.Auth>()(Auth.apiKeys({ keys: { key: { caller: "ada" } } }))
is<Auth.Auth>()(Auth.apiKeys({ verify: (key) => (key.startsWith("a") ? { caller: "ada" } : undefined) }))
is<Auth.Auth<Db>>()(Auth.apiKeys({ verify: (key) => Effect.as(Db, { caller: key }) }))

// @ts-expect-error A verifier names the caller.
Auth.apiKeys({ verify: async () => true })
// @ts-expect-error Nothing would run the Effect.
Auth.apiKeys({ verify: async () => Effect.succeed({ caller: "ada" }) })
// @ts-expect-error One of the two would be ignored.
Auth.apiKeys({ keys: {}, verify: () => undefined })
