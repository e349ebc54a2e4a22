/** What a client says of itself, reduced to the little that the server keeps: a handshake can be a whole frame long. */
import { InvalidParams, UnsupportedVersion } from "../../Errors.ts"
import { maxExtensionBytes } from "../base/bounds.ts"
import { cut, encode, isAbsent, isObject, type JsonObject, objectOrEmpty } from "../base/json.ts"
import { has, isRevision, isStateless, metaKeys, newestHandshake, type Revision } from "./revision.ts"

/** Which asks a client has declared that it answers. */
export interface Abilities {
  readonly form: boolean
  readonly url: boolean
  readonly model: boolean
  /** Whether `Ask.model` may offer tools. */
  readonly modelTools: boolean
  readonly roots: boolean
}

/** A program's name and version. */
export interface Identity {
  readonly name: string
  readonly version: string
}

export interface ClientInfo {
  readonly revision: Revision
  readonly client: Identity | undefined
  readonly can: Abilities
  /** Of the extensions that it has declared, those that the server has. Each one's settings are JSON text. */
  readonly extensions?: Readonly<Record<string, string>> | undefined
  /** Set if its handshake was not kept, so that what it has declared is unknown. */
  readonly forgotten?: true
}

/** The ids of the extensions that a server has in a revision. */
export type ExtensionIds = (revision: Revision) => ReadonlyArray<string>

/** The severities of a log message, least first. */
export const logLevels = ["debug", "info", "notice", "warning", "error", "critical", "alert", "emergency"] as const

/** The severity of a log message. */
export type LogLevel = (typeof logLevels)[number]

export const isLogLevel = (value: unknown): value is LogLevel => logLevels.includes(value as LogLevel)

const identityOf = (info: unknown): Identity | undefined =>
  isObject(info) && typeof info.name === "string"
    ? { name: cut(info.name, 128), version: typeof info.version === "string" ? cut(info.version, 64) : "" }
    : undefined

/** An extension whose settings are too long to keep is still declared. */
const extensionsIn = (declared: JsonObject, ids: ReadonlyArray<string> = []): ClientInfo["extensions"] => {
  const kept = ids
    .filter((id) => isObject(declared[id]))
    .map((id) => {
      const settings = encode(declared[id])
      return [id, settings.bytes <= maxExtensionBytes ? settings.text : "{}"] as const
    })
  return kept.length === 0 ? undefined : Object.fromEntries(kept)
}

export const peerOf = (revision: Revision, info?: unknown, capabilities?: unknown, ids?: ExtensionIds): ClientInfo => {
  const { elicitation, sampling, roots, extensions } = objectOrEmpty(capabilities)
  const { form, url } = objectOrEmpty(elicitation)
  return {
    revision,
    client: identityOf(info),
    can: {
      // An `elicitation` that names no mode means forms.
      form: has(revision, "forms") && isObject(elicitation) && (isObject(form) || !isObject(url)),
      url: has(revision, "urlAsks") && isObject(url),
      model: isObject(sampling),
      modelTools: has(revision, "samplingTools") && isObject(sampling) && isObject(sampling.tools),
      roots: isObject(roots)
    },
    extensions: isObject(extensions) ? extensionsIn(extensions, ids?.(revision)) : undefined
  }
}

/** A client that has named no revision. */
export const unknownClient: ClientInfo = peerOf(newestHandshake)

/** The peer that an `initialize` makes. A revision that has no handshake here gets the newest that does. */
export const negotiate = (
  { protocolVersion: asked, clientInfo, capabilities }: JsonObject,
  ids?: ExtensionIds
): ClientInfo =>
  peerOf(isRevision(asked) && !isStateless(asked) ? asked : newestHandshake, clientInfo, capabilities, ids)

export const missingMeta = (key: string): InvalidParams => new InvalidParams({ message: `_meta needs "${key}"` })

/** The peer that a request's `_meta` describes, when it names a version. */
export const describedBy = (
  meta: JsonObject,
  known: ClientInfo | undefined,
  ids?: ExtensionIds
): ClientInfo | InvalidParams | UnsupportedVersion => {
  const version = meta[metaKeys.version]
  if (typeof version !== "string") return missingMeta(metaKeys.version)
  if (!isRevision(version)) return new UnsupportedVersion({ requested: cut(version, 64) })
  const capabilities = meta[metaKeys.capabilities]
  if (!isStateless(version)) return known ?? peerOf(version, meta[metaKeys.client], capabilities, ids)
  if (!isObject(capabilities)) return missingMeta(metaKeys.capabilities)
  const level = meta[metaKeys.logLevel]
  if (!isAbsent(level) && !isLogLevel(level)) {
    return new InvalidParams({ message: `"${metaKeys.logLevel}" must be one of ${logLevels.join(", ")}` })
  }
  return peerOf(version, meta[metaKeys.client], capabilities, ids)
}
