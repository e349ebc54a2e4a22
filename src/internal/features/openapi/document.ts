/** Whatever is given as a document, as OpenAPI 3. */
import * as Predicate from "effect/Predicate"
import type { HttpApi } from "effect/http-api"
import { isObject, quote, typeOf } from "../../base/json.ts"
import { checkSize, parseText } from "./parse.ts"
import { Fault, Located } from "./place.ts"
import { upgradeSwagger } from "./swagger.ts"

/** `HttpApi.isHttpApi` would load the module for those who have none. */
const isHttpApi = (given: unknown): given is HttpApi.Top => Predicate.hasProperty(given, "~effect/http-api/HttpApi")

const valueOf = async (given: unknown): Promise<unknown> => {
  if (typeof given === "string") return parseText(given)
  return isHttpApi(given) ? (await import("effect/http-api/OpenApi")).fromApi(given) : given
}

export const readDocument = async (given: unknown): Promise<Located> => {
  const value = await valueOf(given)
  if (value === null) throw new Fault("is empty")
  if (!isObject(value) || ArrayBuffer.isView(value) || value instanceof URL || value instanceof Promise) {
    const found = isObject(value) ? value.constructor.name : typeOf(value)
    throw new Fault(`must be an object, or its JSON or YAML text, and not a path or a URL; it is of type ${found}`)
  }
  checkSize(value)
  const root = new Located(value)
  const field = root.at(value.openapi === undefined ? "swagger" : "openapi")
  // YAML reads `2.0` as a number.
  const version = typeof field.value === "number" ? String(field.value) : field.text
  if (version === undefined) throw root.fault('has no version under "openapi" or "swagger"')
  if (/^3(?:\.[01](?:\..*)?)?$/.test(version)) return root
  if (!/^2(?:\.0)?$/.test(version)) throw field.fault(`${quote(version)} is not one of 2.0, 3.0 and 3.1`)
  return new Located(upgradeSwagger(root))
}
