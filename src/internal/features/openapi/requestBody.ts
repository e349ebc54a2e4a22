/** Writes the argument `body` as the type that the operation takes. */
import { concatBytes } from "../../base/arrays.ts"
import { isAbsent, isObject, objectOrEmpty, toJson } from "../../base/json.ts"
import { toUtf8 } from "../../base/platform.ts"
import type { Body, Field, Operation } from "./operation.ts"
import { fileOf, isMediaType, isNamedFile } from "./requestFile.ts"
import { assignment, documentOf, isJsonType, pairsOf, refusal, textOf, verbatim } from "./requestStyles.ts"

export interface Payload {
  readonly type: string
  readonly bytes: Uint8Array
}

type Data = string | Uint8Array

const octets = "application/octet-stream"

/** For a field that the document does not name. */
const plainField: Field = { style: "form", explode: true, isStyled: false, upload: "or other" }

/** A document may give a list of types, or a range such as `image/*`. */
const concrete = (types: string | undefined, fallback: string): string =>
  types
    ?.split(",")
    .map((type) => type.trim())
    .find(isMediaType) ?? fallback

const fieldsOf = (body: Body, value: unknown): Array<readonly [string, unknown, Field]> => {
  if (!isObject(value)) throw refusal("body", "must be an object")
  return Object.entries(value)
    .filter(([, member]) => !isAbsent(member))
    .map(([name, member]) => [name, member, body.fields.get(name) ?? plainField])
}

/** An object with no style is JSON, as the specification says. Spread out, two of them would mix their members. */
const form = (body: Body, value: unknown): string =>
  fieldsOf(body, value)
    .flatMap(([name, member, field]) =>
      pairsOf(name, member, isObject(member) && !field.isStyled ? { ...field, contentType: "application/json" } : field)
    )
    .map(assignment)
    .join("&")

const quoted = (text: string): string => `"${text.replace(/["\\\p{Cc}]/gu, encodeURIComponent)}"`

const part = (name: string, data: Data, type?: string, fileName?: string): Array<Data> => {
  const file = fileName === undefined ? "" : `; filename=${quoted(fileName)}`
  const typed = type === undefined ? "" : `Content-Type: ${type}\r\n`
  return [`Content-Disposition: form-data; name=${quoted(name)}${file}\r\n${typed}\r\n`, data]
}

const isFile = (value: unknown, { upload }: Field): boolean =>
  upload === "only" ||
  (upload !== undefined && isNamedFile(value)) ||
  (upload === "untyped" && typeof value === "string")

const itemsOf = (value: unknown): Array<unknown> => [value].flat().filter((item) => !isAbsent(item))

const partsOf = (name: string, value: unknown, field: Field): Array<Array<Data>> => {
  const items = itemsOf(value)
  if (items.some((item) => isFile(item, field))) {
    return items.map((item) => {
      if (!isFile(item, field)) return part(name, textOf(item))
      const file = fileOf(`body.${name}`, item)
      return part(name, file.bytes, file.type ?? concrete(field.contentType, octets), file.name ?? name)
    })
  }
  if (field.contentType !== undefined && field.upload === undefined) {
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
  const pieces = [...parts.flatMap((each) => [`--${boundary}\r\n`, ...each, "\r\n"]), `--${boundary}--\r\n`]
  return {
    type: `${body.contentType.split(";")[0]}; boundary=${boundary}`,
    bytes: concatBytes(pieces.map((piece) => (typeof piece === "string" ? toUtf8(piece) : piece)))
  }
}

const suits = ({ onlyFor, fields }: Body, value: unknown): boolean => {
  if (onlyFor !== "files") return onlyFor === undefined || Array.isArray(value)
  // What has no type may be any JSON, so there only a named file counts.
  return Object.entries(objectOrEmpty(value)).some(([name, member]) => {
    const upload = fields.get(name)?.upload
    return (
      upload !== undefined && itemsOf(member).some((item) => (upload === "only" && item !== "") || isNamedFile(item))
    )
  })
}

/** The last of `bodies` suits any value. */
export const payloadOf = ({ bodies, method }: Operation, value: unknown): Payload => {
  const body = bodies.find((each) => suits(each, value))!
  if (method === "PATCH" && (body.kind === "form" || body.kind === "multipart")) {
    // In a PATCH these clear a field, and a form has no way to say so.
    const [cleared] = Object.entries(objectOrEmpty(value)).find(([, member]) => itemsOf(member).length === 0) ?? []
    const advice = body.onlyFor ? ". Clear it in a call that has no file" : ""
    if (cleared !== undefined) throw refusal(`body.${cleared}`, `cannot be null or an empty list in a form${advice}`)
  }
  const payload = (text: string, fallback: string): Payload => ({
    type: concrete(body.contentType, fallback).replace(/charset=[^;]*/i, "charset=utf-8"),
    bytes: toUtf8(text)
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
    case "binary": {
      const { bytes, type } = fileOf("body", value)
      return { type: type ?? concrete(body.contentType, octets), bytes }
    }
  }
}
