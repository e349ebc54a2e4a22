/** Whatever is given as a document, as OpenAPI 3. */
import * as Predicate from "effect/Predicate"
import type { HttpApi } from "effect/http-api"
import { cut, isObject, quote, typeOf } from "../../base/json.ts"
import { detach } from "../../base/platform.ts"
import { type Folder, withFiles } from "./files.ts"
import { parseText, SizeCheck } from "./parse.ts"
import { Fault, Located } from "./place.ts"
import { upgradeSwagger } from "./swagger.ts"

/** `HttpApi.isHttpApi` would load the module for those who have none. */
const isHttpApi = (given: unknown): given is HttpApi.Top => Predicate.hasProperty(given, "~effect/http-api/HttpApi")

const valueOf = async (given: unknown, check: SizeCheck): Promise<unknown> => {
  if (typeof given === "string") return parseText(check.text(given))
  return isHttpApi(given) ? (await import("effect/http-api/OpenApi")).fromApi(given) : given
}

/** Without a `folder`, no reference to another file is followed. `warn` hears of a file that cannot be used. */
export const readDocument = async (
  given: unknown,
  folder: Folder | undefined,
  warn: (text: string) => void
): Promise<Located> => {
  const check = new SizeCheck()
  const value = await valueOf(given, check)
  if (value === null) throw new Fault("is empty")
  if (!isObject(value) || ArrayBuffer.isView(value) || value instanceof URL || value instanceof Promise) {
    const found = isObject(value) ? value.constructor.name : typeOf(value)
    throw new Fault(`must be an object, or its JSON or YAML text, and not a path or a URL; it is of type ${found}`)
  }
  check.value(value)
  const root = new Located(value)
  const field = root.at(value.openapi === undefined ? "swagger" : "openapi")
  // YAML reads `2.0` as a number.
  const version = typeof field.value === "number" ? String(field.value) : field.text
  if (version === undefined) throw root.fault('has no version under "openapi" or "swagger"')
  const isSwagger = /^2(?:\.0)?$/.test(version)
  if (!isSwagger && !/^3(?:\.[012](?:\..*)?)?$/.test(version))
    throw field.fault(`${quote(version)} is not one of 2.0, 3.0, 3.1 and 3.2`)
  const whole = folder === undefined ? root : new Located(await withFiles(value, folder, check, warn))
  return isSwagger ? new Located(upgradeSwagger(whole)) : whole
}

const maxInstructionsLength = 4096

/** What the API says of itself. */
export const introductionOf = (root: Located): string => {
  const paragraphs = ["title", "summary", "description"].map((key) => root.at("info").at(key).text?.trim())
  return detach(cut([...new Set(paragraphs)].filter(Boolean).join("\n\n"), maxInstructionsLength))
}
