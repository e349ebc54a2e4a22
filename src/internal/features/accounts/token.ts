/** Gives a call its caller's token for an account, and sends the user to connect the account if there is none. */
import * as Context from "effect/Context"
import * as Effect from "effect/Effect"
import * as Exit from "effect/Exit"
import { HttpServerRequest } from "effect/http/HttpServerRequest"
import * as Semaphore from "effect/Semaphore"
import * as Ask from "../../../Ask.ts"
import { Call } from "../../../Call.ts"
import { Declined } from "../../../Errors.ts"
import { Server } from "../../../Server.ts"
import { own, quote } from "../../base/json.ts"
import { Mistake } from "../../base/mistake.ts"
import { digest } from "../../base/platform.ts"
import { isLoopback } from "../../base/uri.ts"
import { type Definition, type Entry, localOwner, type Rejection } from "../../oauth/accounts.ts"
import { OAuthFailure } from "../../oauth/fetch.ts"
import { challengeIn } from "../../oauth/resource.ts"
import { VaultFailure } from "../../oauth/vault.ts"
import {
  type Account,
  AccountError,
  type Given,
  GivenTokens,
  NotConnected,
  Sending
} from "../../server/call/accounts.ts"
import type { Port } from "../../server/call/port.ts"
import { misplacedAsk } from "../../server/call/replay.ts"
import { RequestPort } from "../../server/call/request.ts"
import type { ServerCore } from "../../server/core.ts"
import { rootUrl } from "../../transport/auth/metadata.ts"
import { entrances } from "./entrance.ts"
import { accountsIn, type Opened } from "./open.ts"

/** The user may finish on another node, or in another process, so the store itself is watched. */
const pollMillis = 250
const waitMillis = 5 * 60_000

const ownerOf = (core: ServerCore, { caller, auth }: Port): string => {
  if (core.hasOneClient) return localOwner
  // Several users who share a key, and whom the application tells apart, would share its accounts.
  if (entrances.has(core) && auth?.accountOwner !== undefined && auth.caller === caller) return auth.accountOwner
  throw new Mistake("Over HTTP, an account needs the caller that Auth.login or Auth.apiKeys has found")
}

const pagesOf = (core: ServerCore, opened: Opened, context: Context.Context<never>): Promise<string> => {
  const entrance = entrances.get(core)
  if (entrance === undefined) return opened.listen()
  const { publicUrl } = entrance.places
  if (publicUrl !== undefined) return Promise.resolve(publicUrl.origin + publicUrl.prefix + entrance.path)
  const request = Context.getOrUndefined(context, HttpServerRequest)
  const host = request?.headers.host ?? ""
  if (request === undefined || !isLoopback(host)) throw new Mistake("The link to connect an account needs publicUrl")
  return Promise.resolve(rootUrl({ state: { settings: entrance.places }, request, host }) + entrance.path)
}

/** The store's trouble is for the log. That of the service is for the user too. */
const attempt = <A>({ name, label }: Definition, work: () => Promise<A>): Effect.Effect<A, unknown> =>
  Effect.tryPromise({
    try: work,
    catch: (error) =>
      error instanceof OAuthFailure && !(error instanceof VaultFailure)
        ? new AccountError(`The account ${quote(label)} cannot be used at the moment: ${error.message}`, name)
        : error
  })

const notConnected = ({ name, label }: Definition, { connection }: Entry, link: string): NotConnected =>
  new NotConnected(
    `The account ${quote(label)} ${connection ? "has to be connected again" : "is not connected"}. ` +
      `Ask the user to open ${link} and then try again.`,
    name
  )

/** One trip of the user to a page, which all that want the token in one call share. */
interface Visit {
  /** Each leads it in its own fiber, since an ask from any other would keep its place in the tool's `concurrency`. */
  readonly turn: Semaphore.Semaphore
  /** How things stood before the user went. A later round finds that in a step. */
  before?: { readonly id?: string; readonly declinedAt?: number }
  wasAsked?: boolean
  outcome?: Exit.Exit<void, unknown>
}

/** A call sends its user to each account's page once, and once more for each set of scopes that an upstream misses. */
const visits = new WeakMap<Port, Map<string, Visit>>()

/** Sends the user to `url`, and waits for them. If this is interrupted, the next to want it goes on from there. */
const sendUser = (
  port: Port,
  name: string,
  url: string,
  entry: Entry,
  read: Effect.Effect<Entry | undefined, unknown>
): Effect.Effect<void, unknown, Call> => {
  const begun = visits.get(port) ?? visits.set(port, new Map()).get(port)!
  const visit: Visit = begun.get(name) ?? begun.set(name, { turn: Semaphore.makeUnsafe(1) }).get(name)!
  const finished = Effect.gen(function* () {
    for (let waited = 0; waited < waitMillis; waited += pollMillis) {
      const { connection, declinedAt } = (yield* read) ?? entry
      if (connection !== undefined && connection.id !== visit.before!.id) return
      if (declinedAt !== visit.before!.declinedAt) return yield* new Declined({ action: "decline" })
      yield* Effect.sleep(pollMillis)
    }
  })
  const leading = Effect.gen(function* () {
    const stood = JSON.stringify({ id: entry.connection?.id, declinedAt: entry.declinedAt })
    visit.before ??= JSON.parse(yield* port.step(name, Effect.succeed(stood))) as NonNullable<Visit["before"]>
    if (!visit.wasAsked) yield* Ask.url(name, { message: `Connect your account: ${entry.definition.label}`, url })
    visit.wasAsked = true
    // Most clients answer as soon as they have opened the page.
    yield* port instanceof RequestPort ? port.context.waitForUser(finished) : finished
  })
  const noting = Effect.onExit(leading, (exit) => Effect.sync(() => Exit.hasInterrupts(exit) || (visit.outcome = exit)))
  return visit.turn.withPermit(Effect.suspend(() => visit.outcome ?? noting))
}

const stored = Effect.fnUntraced(function* (
  definition: Definition,
  port: Port,
  rejection: Rejection | undefined,
  mayAsk: boolean
) {
  const fiber = yield* Effect.fiber
  const { core } = Context.getUnsafe(fiber.context, Server)
  const owner = ownerOf(core, port)
  if (definition.kind === "secret" && !(core.options.name || entrances.get(core)?.places.publicUrl))
    throw new Mistake("Account.secret needs the server's name, which keeps its keys from this machine's other servers")
  const opened = yield* accountsIn(core)
  const { accounts } = opened
  const blame = Effect.fnUntraced(function* (problem: string) {
    const pages = yield* attempt(definition, () => pagesOf(core, opened, fiber.context))
    const { id } = yield* attempt(definition, () => accounts.want(owner, definition, undefined))
    const advice = `If the account ${quote(definition.label)} may be the cause, ask the user to open ${pages}?connect=${id}`
    return yield* new AccountError(`${problem}. ${advice} and then try again.`, definition.name)
  })
  const usable = attempt(definition, async (): Promise<Given | undefined> => {
    const connection = await accounts.usable(owner, definition, rejection)
    return connection && { token: connection.tokens.access, connection: connection.id, blame }
  })
  const given = yield* usable
  if (given !== undefined) return given
  // An MCP server may need no token, and says in its refusal which one it does need.
  if (definition.kind === "mcp" && rejection === undefined) return { token: "", connection: "" }

  const { challenge } = rejection ?? {}
  const pages = yield* attempt(definition, () => pagesOf(core, opened, fiber.context))
  const entry = yield* attempt(definition, () => accounts.want(owner, definition, challenge))
  const url = `${pages}?connect=${entry.id}`
  const canAsk = mayAsk && port.can.url && misplacedAsk(fiber) === undefined
  if (!canAsk || (port instanceof RequestPort && !port.mayAsk)) return yield* notConnected(definition, entry, url)
  // The user may have finished between the two reads.
  const early = yield* usable
  if (early !== undefined) return early

  const name = `connect ${digest(JSON.stringify([entry.id, challenge?.lacksScopes ? challenge.scopes : []]))}`
  const read = attempt(definition, () => accounts.find(owner, definition))
  yield* sendUser(port, name, url, entry, read)
  return (yield* usable) ?? (yield* notConnected(definition, entry, url))
})

const ofTest = ({ name }: Definition, tokens: Readonly<Record<string, string>>): Effect.Effect<Given, NotConnected> => {
  const token = own(tokens, name)
  return typeof token === "string"
    ? Effect.succeed({ token, connection: "" })
    : new NotConnected(`The account ${quote(name)} is not connected. Give the test client its token in tokens`, name)
}

export const tokenFor = (
  definition: Definition,
  { rejected, mayAsk = true }: Parameters<Account["token"]>[0]
): Effect.Effect<string, unknown> =>
  Effect.withFiber(({ context }) => {
    const port = Context.getUnsafe(context, Call) as Port
    const [sending, given] = [Context.get(context, Sending), Context.get(context, GivenTokens)]
    if (sending?.isShared)
      throw new Mistake(
        'An upstream with isolation: "shared" cannot use an account, since all callers would act as one'
      )
    const challenge = challengeIn(sending?.challenge)
    // Only an MCP server has a say in the scopes of its own tokens.
    const isHeard = definition.kind === "mcp"
    const tokens = [
      ...(isHeard || !challenge.lacksScopes ? (sending?.rejected ?? []) : []),
      ...(rejected ? [rejected] : [])
    ]
    const rejection = tokens.length === 0 ? undefined : { tokens, challenge: isHeard ? challenge : undefined }
    const found = given === undefined ? stored(definition, port, rejection, mayAsk) : ofTest(definition, given)
    return Effect.map(found as Effect.Effect<Given, unknown>, (each) => {
      const { token } = each
      sending?.given.push(each)
      if (token !== "" && !port.secrets?.includes(token)) port.secrets = [...(port.secrets ?? []), token]
      return token
    })
  })
