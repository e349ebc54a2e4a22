/** Finds the revision that a server speaks, by the specification's rules for backward compatibility. */
import * as Effect from "effect/Effect"
import * as Fiber from "effect/Fiber"
import * as Option from "effect/Option"
import { codes } from "../../Errors.ts"
import { isObject, type JsonObject, objectOrEmpty, quote } from "../base/json.ts"
import type { Abilities } from "../protocol/peer.ts"
import { isStateless, metaKeys, newest, newestHandshake, type Revision, revisions } from "../protocol/revision.ts"
import type { ClientConnection } from "./connection.ts"
import { BadReply, type ClientError, Disconnected, RpcError } from "./errors.ts"
import { type Handlers, type Listing, type ListKind, Session, type SessionOptions } from "./session.ts"

const when = (able: boolean, settings: JsonObject = {}): JsonObject | undefined => (able ? settings : undefined)

/** The capabilities by which a client says which questions it can answer. */
export const capabilitiesFor = ({ form, url, model, modelTools, roots }: Abilities): JsonObject => ({
  elicitation: when(form || url, { form: when(form), url: when(url) }),
  sampling: when(model, { tools: when(modelTools) }),
  roots: when(roots)
})

/** What a server says of itself, unchecked but for these types. */
export interface ServerDescription {
  readonly info: JsonObject
  readonly capabilities: JsonObject
  readonly instructions: string | undefined
}

export interface Negotiated {
  readonly session: Session
  readonly server: ServerDescription
}

export interface Introduction extends Omit<SessionOptions, "revision"> {
  /** Replaces `capabilities` in a handshake, which waits for it. */
  readonly declared?: Effect.Effect<JsonObject> | undefined
}

const noListing: Listing = { items: [], ttlMs: undefined }

/**
 * A list that the server does not offer is empty. Some offer resources, and know no templates. One that declares nothing at
 * all has forgotten to, and is asked anyway.
 */
export const listOf = (
  { server: { capabilities }, session }: Negotiated,
  kind: ListKind,
  handlers?: Handlers
): Effect.Effect<Listing, ClientError> => {
  const declares = (name: string): boolean => isObject(capabilities[name])
  const isOffered = declares(kind === "resourceTemplates" ? "resources" : kind)
  if (!isOffered && ["tools", "prompts", "resources"].some(declares)) return Effect.succeed(noListing)
  return Effect.catchIf(
    session.list(kind, handlers),
    (error) =>
      isOffered ? error._tag === "RpcError" && error.code === codes.MethodNotFound : error._tag !== "Disconnected",
    () => Effect.succeed(noListing)
  )
}

/** How long a server has to answer `server/discover`, before it is sent `initialize` as well. */
const probeMillis = 3000

const describe = (result: JsonObject): ServerDescription => ({
  info: objectOrEmpty(objectOrEmpty(result._meta)[metaKeys.server] ?? result.serverInfo),
  capabilities: objectOrEmpty(result.capabilities),
  instructions: typeof result.instructions === "string" ? result.instructions : undefined
})

/** A refusal alone, such as "Method not found", does not say what was refused. */
const ofHandshake = (error: ClientError): ClientError => {
  const message = `The initialize handshake failed: ${error.message}`
  if (error._tag === "RpcError") return new RpcError({ code: error.code, message, data: error.data })
  return error._tag === "Disconnected" && error.status !== undefined
    ? new Disconnected({ reason: message, status: error.status, challenge: error.challenge })
    : error
}

export const handshake = (
  connection: ClientConnection,
  introduction: Introduction,
  revision: Revision = newestHandshake
): Effect.Effect<Negotiated, ClientError> =>
  (introduction.declared ?? Effect.succeed(introduction.capabilities)).pipe(
    Effect.flatMap((capabilities) => Session.open(connection, { ...introduction, capabilities, revision })),
    Effect.mapError(ofHandshake),
    Effect.map((session) => ({ session, server: describe(objectOrEmpty(session.handshake)) }))
  )

/** The newest revision with a handshake, out of those that a server has named. */
const olderOf = (supported: ReadonlyArray<unknown>): Effect.Effect<Revision, BadReply> => {
  const shared = revisions.find((revision) => !isStateless(revision) && supported.includes(revision))
  if (shared !== undefined) return Effect.succeed(shared)
  const named = quote(supported.filter((revision) => typeof revision === "string").join(", "))
  return Effect.fail(new BadReply({ message: `The server speaks no revision that this client knows: ${named}` }))
}

/** Gives the session of a stateless server, or else the revision to offer in a handshake. */
const discover = (
  connection: ClientConnection,
  introduction: Introduction,
  isRetry = false
): Effect.Effect<Negotiated | Revision, ClientError> =>
  Effect.flatMap(Session.open(connection, { ...introduction, revision: newest }), (session) =>
    Effect.matchEffect(session.round("server/discover", {}), {
      onSuccess: (result): Effect.Effect<Negotiated | Revision, ClientError> => {
        const { supportedVersions: supported, capabilities } = result
        // Some older servers give an empty result for any method that they do not know.
        if (!Array.isArray(supported) || !isObject(capabilities)) return Effect.succeed(newestHandshake)
        return supported.includes(newest) ? Effect.succeed({ session, server: describe(result) }) : olderOf(supported)
      },
      onFailure: (error): Effect.Effect<Negotiated | Revision, ClientError> => {
        if (error._tag !== "RpcError" || error.code !== codes.UnsupportedVersion) return Effect.succeed(newestHandshake)
        const { supported } = objectOrEmpty(error.data)
        if (!Array.isArray(supported)) return Effect.succeed(newestHandshake)
        // While a server is being upgraded, the node that refuses may name what the others speak.
        return supported.includes(newest) && !isRetry ? discover(connection, introduction, true) : olderOf(supported)
      }
    })
  )

export const negotiate = (
  connection: ClientConnection,
  introduction: Introduction
): Effect.Effect<Negotiated, ClientError> =>
  Effect.scoped(
    Effect.gen(function* () {
      const probe = yield* Effect.forkScoped(discover(connection, introduction), { startImmediately: true })
      const answer = yield* Effect.timeoutOption(Fiber.join(probe), probeMillis)
      if (Option.isSome(answer)) {
        const found = answer.value
        return typeof found === "string" ? yield* handshake(connection, introduction, found) : found
      }
      const statelessOr = <E>(
        probing: Effect.Effect<Negotiated | Revision, ClientError>,
        otherwise: Effect.Effect<Negotiated, E>
      ): Effect.Effect<Negotiated, ClientError | E> =>
        Effect.flatMap(Effect.timeoutOption(probing, probeMillis), (late) =>
          Option.isSome(late) && typeof late.value !== "string" ? Effect.succeed(late.value) : otherwise
        )
      return yield* Effect.matchEffect(handshake(connection, introduction), {
        // A stateless server that was only slow to start refuses the handshake, and answers the probe after all.
        onFailure: (refusal) => statelessOr(Fiber.join(probe), Effect.fail(refusal)),
        // One of both eras answers both. The handshake binds some of them to the older era, so it is probed again.
        onSuccess: (older) => {
          const exit = probe.pollUnsafe()
          const isStatelessToo = exit?._tag === "Success" && typeof exit.value !== "string"
          return isStatelessToo
            ? statelessOr(discover(connection, introduction), Effect.succeed(older))
            : Effect.succeed(older)
        }
      })
    })
  )
