/** What an application that has the server inside it says of one request. */
import * as Context from "effect/Context"
import { HttpServerRequest } from "effect/http/HttpServerRequest"
import * as Scope from "effect/Scope"
import { isAbsent, isObject, typeOf } from "../../base/json.ts"
import type { Credentials } from "../../dispatch/contract.ts"
import { anonymous } from "../auth/auth.ts"

export interface Handover {
  /** The application looked for a user, and found none. */
  readonly isRefused?: boolean | undefined
  readonly caller?: string | undefined
  readonly auth?: Credentials | undefined
  readonly services?: Context.Context<never> | undefined
  /** Present if the framework has read the body, with what its parser made of it. */
  readonly parsed?: { readonly body: unknown } | undefined
}

/** By the runtime's own object for each request. */
export type Handovers = WeakMap<object, Handover>

const wrong = (problem: string): TypeError => new TypeError(`handlerFor ${problem}`)

/** Only these fields are kept, since credentials may be passed to another node. */
const credentialsIn = (auth: unknown): Credentials => {
  // Scopes in one string would match by substring.
  if (!isObject(auth) || typeof auth.caller !== "string" || !Array.isArray(auth.scopes)) {
    throw wrong("needs an auth with a string as caller and an array as scopes")
  }
  const { caller, scopes, claims } = auth
  return isObject(claims) ? { caller, scopes, claims } : { caller, scopes }
}

const withoutTheRequests = Context.omit(Scope.Scope, HttpServerRequest)

/** Checks the argument of `handlerFor`, where a slip in plain JavaScript would make a user anonymous in silence. */
export const handoverOf = (given: unknown): Handover => {
  if (!isObject(given)) throw wrong(`takes { caller, auth, services }, not ${typeOf(given)}`)
  const { caller, auth, services, ...others } = given
  const [unknown] = Object.keys(others)
  if (unknown !== undefined) throw wrong(`takes caller, auth and services, not ${unknown}`)
  if (!isAbsent(caller) && typeof caller !== "string" && caller !== anonymous) {
    throw wrong(`needs a string as caller, not ${typeOf(caller)}`)
  }
  if (!isAbsent(services) && !Context.isContext(services)) {
    throw wrong("needs a Context as services, such as Context.make(CurrentUser, user)")
  }
  const credentials = isAbsent(auth) ? undefined : credentialsIn(auth)
  const name = (typeof caller === "string" && caller) || credentials?.caller || undefined
  return {
    isRefused: name === undefined && caller !== anonymous && ("caller" in given || "auth" in given),
    caller: name,
    auth: credentials,
    services: isAbsent(services) ? undefined : withoutTheRequests(services)
  }
}
