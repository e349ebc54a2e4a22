/** Our own keys at the top of a config file, as options of the library. */
import * as Effect from "effect/Effect"
import type * as Admin from "../../../Admin.ts"
import * as Auth from "../../../Auth.ts"
import * as Limits from "../../../Limits.ts"
import type * as Redis from "../../../Redis.ts"
import { isObject } from "../../base/json.ts"
import { readStateKeys } from "../../server/config.ts"
import { mayMatch, type Role, startOf } from "../../features/roles/roles.ts"
import { addressOf as redisAddressOf } from "../../store/redis/address.ts"
import { addressOf, bytesOf } from "../flags.ts"
import type { Key, KeyTable } from "../keys.ts"
import type { ProgramOptions } from "../program.ts"
import { isHttpUrl } from "../target.ts"
import type { Field } from "./document.ts"
import { withHome } from "./entry.ts"
import { type File, millisOf } from "./schema.ts"
import { expand, filled, type Surroundings } from "./variables.ts"

export interface OwnOptions {
  readonly server: Pick<ProgramOptions, "audit" | "stateKeys" | "replay" | "publicUrl" | "toolSearch">
  readonly limits: Limits.Options
  /** It is given the table that will hold the keys. */
  readonly auth: ((keys: KeyTable) => Auth.Auth) | undefined
  readonly keys: ReadonlyArray<Key>
  readonly keyFile: string | undefined
  readonly roles: Readonly<Record<string, Role>> | undefined
  readonly admin: Admin.Options | undefined
  readonly redis: Redis.Options | undefined
}

export const pathIn = (field: Field, around: Surroundings): string | undefined =>
  field.present ? field.beside(withHome(filled(field, around))) : undefined

/** The keys of one member of `auth.keys`. */
export const keysOf = (caller: Field, around: Surroundings): Array<Key> => {
  // The library's table has the key first. Written so here, a name would be the key, and the key would be logged.
  if (/\$\{|^(?=.*\d)[^@]{20,}$/.test(caller.key) && /^[a-z][\w.@-]{0,14}$/i.test(String(caller.value)))
    throw new Error(`${caller.line}: auth.keys seems to have a key in the place of a name; write CALLER: KEY`)
  return (Array.isArray(caller.value) ? caller.elements() : [caller]).map((field) => ({
    caller: caller.key,
    key: expand(field, around, "is needed").trim(),
    says: (problem) => field.says(problem)
  }))
}

const loginIn = (field: Field, around: Surroundings): Auth.LoginOptions => {
  const { provider, github, ...rest } = filled<NonNullable<NonNullable<File["auth"]>["login"]>>(field, around)
  if ((provider === undefined) === (github === undefined))
    throw new Error(field.says("needs either provider or github"))
  return { ...rest, provider: provider ?? Auth.github(github!) }
}

const authIn = (root: Field, around: Surroundings): OwnOptions["auth"] => {
  const field = root.get("auth")
  if (!field.present) return undefined
  const [keys, jwt, login] = [field.get("keys", "keyFile"), field.get("jwt"), field.get("login")]
  if (jwt.present && (keys.present || login.present))
    throw new Error(jwt.says(`cannot go with ${keys.present ? keys.key : "login"}; keys may stand beside a login`))
  const sound = (auth: Auth.Auth, from: Field): Auth.Auth => {
    if (auth.problem === undefined) return auth
    throw from.blamed(auth.problem)
  }
  if (jwt.present) {
    const auth = sound(Auth.jwt(filled(jwt, around)), jwt)
    return () => auth
  }
  if (!login.present) {
    if (!keys.present) throw new Error(field.says("needs keys, keyFile, jwt or login"))
    return ({ find }) => Auth.apiKeys({ verify: find })
  }
  if (!root.get("publicUrl").present) throw new Error(login.says("needs publicUrl, where users reach this server"))
  const options = loginIn(login, around)
  sound(Auth.login(options), login)
  return ({ find }) => Auth.login({ ...options, findKey: keys.present ? find : undefined })
}

/** A pattern that keeps something out must be able to match, and one that lets something in must not match more than it seems to. */
const checkRoles = (roles: Field, servers: ReadonlyArray<Field>, { warn }: Surroundings): void => {
  const starts = servers.map(({ key }) => startOf(key))
  for (const [index, start] of starts.entries()) {
    const other = servers.find((_, at) => at !== index && start.startsWith(starts[at]!))
    if (other !== undefined)
      throw new Error(
        servers[index]!.says(`would be given by a role that allows ${other.key}_*; rename one of the two`)
      )
  }
  for (const list of roles.members().flatMap((role) => ["allow", "deny", "confirm"].map((name) => role.get(name)))) {
    for (const pattern of list.elements()) {
      const text = pattern.text()
      if (/[,\s]/.test(text.trim()))
        throw new Error(pattern.says("has a comma or a space; give one pattern in each string"))
      if (starts.some((start) => mayMatch(text, start))) continue
      const problem = pattern.says("can match nothing; a pattern begins with a server's name and _, or with *")
      if (list.key !== "allow") throw new Error(problem)
      warn(problem)
    }
  }
}

const rolesIn = (roles: Field, servers: ReadonlyArray<Field>, around: Surroundings): OwnOptions["roles"] => {
  if (!roles.present) return undefined
  checkRoles(roles, servers, around)
  return filled(roles, around)
}

const limitsIn = (field: Field): Limits.Options => {
  const limitOf = (member: Field): number => {
    if (member.key.endsWith("Timeout")) return millisOf(member.value as string)
    return typeof member.value === "number" ? member.value : bytesOf(member.place, member.text())
  }
  const limits = Object.fromEntries(field.members().map((member) => [member.key, limitOf(member)]))
  // The command gives this one to each item, and not to the server.
  const { maxOutputBytes: _, ...others } = limits
  field.reading(() => Effect.runSync(Limits.make(Limits.raised(others))))
  return limits
}

const adminIn = (field: Field, around: Surroundings): OwnOptions["admin"] => {
  if (!field.present) return undefined
  const [address, key] = isObject(field.value) ? [field.get("address"), field.get("key")] : [field]
  const text = expand(address, around, "is needed")
  return { ...address.reading(() => addressOf(text)), key: key?.present ? filled(key, around) : undefined }
}

const redisIn = (root: Field, around: Surroundings): OwnOptions["redis"] => {
  const field = root.get("redis")
  if (!field.present) return undefined
  const given = filled<string | { readonly url: string }>(field, around)
  const options = typeof given === "string" ? { url: given } : given
  if (redisAddressOf(options.url, undefined) === undefined)
    throw new Error(field.says("must look like redis://localhost:6379, with any password percent-encoded"))
  if (root.get("stateKeys").elements().length === 0)
    throw new Error(field.says("needs stateKeys; make one with `openssl rand -base64 32`"))
  return options
}

/** `servers` are the entries of all servers and APIs, the disabled ones too. */
export const optionsIn = (root: Field, servers: ReadonlyArray<Field>, around: Surroundings): OwnOptions => {
  const [auth, audit, url] = [root.get("auth"), root.get("audit"), root.get("publicUrl")]
  const stateKeys = filled<Array<string> | undefined>(root.get("stateKeys"), around)
  root.reading(() => Effect.runSync(readStateKeys(stateKeys)))
  const publicUrl = filled<string | undefined>(url, around)
  if (publicUrl !== undefined && !isHttpUrl(publicUrl)) throw new Error(url.says("must be an http or https URL"))
  return {
    server: {
      audit: filled(audit, around) === "-" ? "-" : pathIn(audit, around),
      stateKeys,
      // Several nodes need Redis, so without it a question's answer comes back to this one.
      replay: stateKeys && false,
      publicUrl,
      toolSearch: root.get("toolSearch").flag()
    },
    limits: limitsIn(root.get("limits")),
    auth: authIn(root, around),
    keys: auth
      .get("keys")
      .members()
      .flatMap((caller) => keysOf(caller, around)),
    keyFile: pathIn(auth.get("keyFile"), around),
    roles: rolesIn(root.get("roles"), servers, around),
    admin: adminIn(root.get("admin"), around),
    redis: redisIn(root, around)
  }
}
