/**
 * Upgrades Swagger 2.0 to OpenAPI 3. This module is loaded on first need. The converter imports Node's modules, so
 * `package.json` maps `#swagger` to this file only where they exist.
 */
import converter from "swagger2openapi"
import { arrayOrEmpty } from "../../base/arrays.ts"
import { isObject, type JsonObject, objectOrEmpty, own } from "../../base/json.ts"

/** The converter loses some `collectionFormat`s, such as those of a form's fields, and keeps an extension. */
const keepingFormats = (_key: string, value: unknown): unknown => {
  if (!isObject(value) || typeof value.in !== "string" || value.type !== "array") return value
  return { ...value, "x-collectionFormat": value.collectionFormat ?? "csv" }
}

/** The converter gives a path's body only to operations that have a list of parameters, and puts a file in a plain form. */
const prepare = (document: JsonObject): void => {
  const isFile = (given: unknown): boolean => {
    const { $ref } = objectOrEmpty(given)
    const shared =
      typeof $ref === "string" && own(objectOrEmpty(document.parameters), $ref.replace("#/parameters/", ""))
    return objectOrEmpty(shared || given).type === "file"
  }
  for (const item of Object.values(objectOrEmpty(document.paths)).filter(isObject)) {
    const sharesFile = arrayOrEmpty(item.parameters).some(isFile)
    for (const [key, operation] of Object.entries(item)) {
      if (key.startsWith("x-") || !isObject(operation)) continue
      const parameters = arrayOrEmpty(operation.parameters)
      const needsType =
        (sharesFile || parameters.some(isFile)) &&
        !arrayOrEmpty(operation.consumes ?? document.consumes).some((type) =>
          /form-(?:data|urlencoded)/.test(String(type))
        )
      Object.assign(operation, { parameters }, needsType && { consumes: ["multipart/form-data"] })
    }
  }
}

const upgrade = async (document: JsonObject): Promise<JsonObject> => {
  const copy = objectOrEmpty(JSON.parse(JSON.stringify(document, keepingFormats)))
  prepare(copy)
  // Without `resolve` it reads no file or URL. Without `text` it would write the whole document out as YAML.
  const options = { resolve: false, patch: true, warnOnly: true, refSiblings: "preserve", text: "-" }
  const { openapi } = await converter.convertObj({ ...copy, swagger: "2.0", info: { title: "", version: "" } }, options)
  return openapi
}

export const upgradeSwagger: ((document: JsonObject) => Promise<JsonObject>) | undefined = upgrade
