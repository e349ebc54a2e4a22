/** Writes the argument `body` as the type that the operation takes. */
import { isAbsent, isObject, toJson } from "../../base/json.ts"
import { decodeBase64 } from "../../base/platform.ts"
import { toBase64 } from "../../protocol/content.ts"
import type { Body, Field } from "./operation.ts"
import { assignment, documentOf, isJsonType, pairsOf, refusal, textOf, verbatim } from "./requestStyles.ts"

/** A blob can be sent again after a redirect, and its length is known. */
export interface Payload {
  readonly type: string
  readonly data: Blob
}

type Data = string | Uint8Array<ArrayBuffer>

const octets = "application/octet-stream"
const plainField: Field = { style: "form", explode: true, binary: false }

/** A document may give a list of types, or a range such as `image/*`. */
const concrete = (types: string | undefined, fallback: string): string =>
  types
    ?.split(",")
    .map((type) => type.trim())
    .find((type) => /^[\w.+-]+\/[\w.+-]+(?:\s*;[ -~]*)?$/.test(type)) ?? fallback

const bytesOf = (argument: string, value: unknown): Data => {
  const text = typeof value === "string" ? toBase64(value) : undefined
  const isBase64 = text !== undefined && text.length % 4 === 0 && /^[A-Za-z\d+/]*={0,2}$/.test(text)
  if (!isBase64) throw refusal(argument, "must be in base64")
  return decodeBase64(text) as Uint8Array<ArrayBuffer>
}

const fieldsOf = (body: Body, value: unknown): Array<readonly [string, unknown, Field]> => {
  if (!isObject(value)) throw refusal("body", "must be an object")
  return Object.entries(value)
    .filter(([, member]) => !isAbsent(member))
    .map(([name, member]) => [name, member, body.fields.get(name) ?? plainField])
}

const escapeBytes = (bytes: Data): string =>
  Array.from(bytes as Uint8Array, (byte) => `%${byte.toString(16).padStart(2, "0")}`).join("")

const form = (body: Body, value: unknown): string =>
  fieldsOf(body, value)
    .flatMap(([name, member, field]) =>
      field.binary
        ? [member].flat().map((file) => [name, escapeBytes(bytesOf(`body.${name}`, file))] as const)
        : pairsOf(name, member, field)
    )
    .map(assignment)
    .join("&")

const part = (name: string, data: Data, type?: string): Array<Data> => {
  const quoted = `"${name.replace(/["\\\p{Cc}]/gu, encodeURIComponent)}"`
  const file = typeof data === "string" ? "" : `; filename=${quoted}`
  const typed = type === undefined ? "" : `Content-Type: ${type}\r\n`
  return [`Content-Disposition: form-data; name=${quoted}${file}\r\n${typed}\r\n`, data]
}

const partsOf = (name: string, value: unknown, field: Field): Array<Array<Data>> => {
  const items = [value].flat().filter((item) => !isAbsent(item))
  if (field.binary) {
    return items.map((file) => part(name, bytesOf(`body.${name}`, file), concrete(field.contentType, octets)))
  }
  if (field.contentType !== undefined) {
    const type = concrete(field.contentType, "text/plain")
    return (isJsonType(type) ? [value] : items).map((item) => part(name, documentOf(item, type), type))
  }
  if (field.style === "deepObject" || !field.explode) {
    return pairsOf(name, value, field, verbatim).map(([key, text]) => part(key, text))
  }
  return items.map((item) => part(name, textOf(item), typeof item === "object" ? "application/json" : undefined))
}

/** `FormData` cannot give a part a type without making it a file, and it rewrites line breaks. */
const multipart = (body: Body, value: unknown): Payload => {
  const boundary = crypto.randomUUID()
  const parts = fieldsOf(body, value).flatMap((field) => partsOf(...field))
  return {
    type: `${body.contentType.split(";")[0]}; boundary=${boundary}`,
    data: new Blob([...parts.flatMap((each) => [`--${boundary}\r\n`, ...each, "\r\n"]), `--${boundary}--\r\n`])
  }
}

export const payloadOf = (body: Body, value: unknown): Payload => {
  const payload = (data: Data, fallback: string): Payload => ({
    type: concrete(body.contentType, fallback).replace(/charset=[^;]*/i, (declared) =>
      typeof data === "string" ? "charset=utf-8" : declared
    ),
    data: new Blob([data])
  })
  switch (body.kind) {
    case "json":
      return payload(toJson(value), "application/json")
    case "form":
      return payload(form(body, value), "application/x-www-form-urlencoded")
    case "multipart":
      return multipart(body, value)
    case "text":
      return payload(textOf(value), "text/plain")
    case "binary":
      return payload(bytesOf("body", value), octets)
  }
}
