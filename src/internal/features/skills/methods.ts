/** The three methods of skills. A folder and an upstream both bring them, so they are apart from the declaration. */
import * as Effect from "effect/Effect"
import { MethodNotFound } from "../../../Errors.ts"
import { type JsonObject, quote } from "../../base/json.ts"
import { maxUriLength } from "../../base/uri.ts"
import { RequestPort } from "../../server/call/request.ts"
import { invalidParams } from "../../dispatch/failure.ts"
import { getSkill, listSkills, readDirectory } from "./spec.ts"
import type { Extension, Method, Run, ServerCore } from "../../server/core.ts"
import { explainAsError, within } from "../../server/invoke.ts"
import { fillPage, pageOf, resultWith } from "./pages.ts"
import { type Providers, providersOf } from "./providers.ts"

type Handler = (providers: Providers, params: JsonObject, core: ServerCore) => Run

const withUri = ({ uri }: JsonObject, use: (uri: string) => Run): Run =>
  typeof uri === "string" && uri.length <= maxUriLength
    ? use(uri)
    : invalidParams(`"uri" must be a string of at most ${maxUriLength} characters`)

const list: Handler = (providers, { cursor }, { config }) =>
  Effect.map(
    fillPage(providers, config.limits, "skills", cursor, (provider, inner) => provider.list(inner)),
    (page) => page ?? pageOf("skills", [])
  )

const get: Handler = (providers, params) =>
  withUri(
    params,
    Effect.fnUntraced(function* (uri) {
      for (const [, provider] of providers.offered) {
        const skill = yield* provider.get(uri)
        if (skill !== undefined) return resultWith(`"skill":${skill.text}`)
      }
      return yield* invalidParams(`There is no skill at ${quote(uri)}`)
    })
  )

const children: Handler = (providers, params, { config }) =>
  withUri(params, (uri) =>
    Effect.flatMap(
      fillPage(providers, config.limits, "resources", params.cursor, (provider, inner) =>
        provider.children(uri, inner)
      ),
      (page) => (page === undefined ? invalidParams(`There is no directory at ${quote(uri)}`) : Effect.succeed(page))
    )
  )

/** None has a `subject`, since hosts send no `Mcp-Name` header with these methods. */
const rowFor = (name: string, handle: Handler): Omit<Method, "revisions"> => ({
  name,
  kind: "handler",
  handler: (core, context) => {
    const providers = providersOf(core.catalog)
    if (providers.offered.length === 0) return Effect.fail(new MethodNotFound())
    const port = new RequestPort(core, context, "")
    return explainAsError(
      within(port, () => handle(providers, context.request.params, core)),
      port
    )
  }
})

export const skillMethods: Extension = {
  id: "sluice-mcp/skills",
  revisions: "all",
  open: () =>
    Effect.succeed({ methods: [rowFor(listSkills, list), rowFor(getSkill, get), rowFor(readDirectory, children)] })
}
