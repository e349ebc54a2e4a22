/** An account as a value. The rest of this folder is loaded when a call first wants a token, or a user opens a page. */
import * as Effect from "effect/Effect"
import type { Definition } from "../../oauth/accounts.ts"
import type { Account } from "../../server/call/accounts.ts"
import type * as Tokens from "./token.ts"

let loaded: typeof Tokens | undefined

const load = Effect.suspend(() =>
  loaded === undefined ? Effect.promise(async () => (loaded = await import("./token.ts"))) : Effect.succeed(loaded)
)

export const accountOf = (definition: Definition): Account => ({
  name: definition.name,
  token: (options) => Effect.flatMap(load, ({ tokenFor }) => tokenFor(definition, options))
})
