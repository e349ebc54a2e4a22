/** Effect encodes a `Redacted` as the secret that it holds, so none may be encoded for a client. */
import * as Schema from "effect/Schema"
import type * as AST from "effect/SchemaAST"
import * as SchemaGetter from "effect/SchemaGetter"
import { objectOrEmpty } from "../base/json.ts"
import { childrenOf, copy, rewrite } from "./ast.ts"

const isRedacted = (ast: AST.AST): boolean =>
  objectOrEmpty(ast.annotations?.representation).id === "effect/schema/Redacted"

/** The fields that lead to a `Redacted` in any part of a schema, in any of its forms, each after a dot. */
const pathToRedacted = (schema: Schema.Constraint): string | undefined => {
  const paths = new Map<AST.AST, string>([[Schema.toCodecJson(schema).ast, ""]])
  for (const [ast, path] of paths) {
    if (isRedacted(ast)) return path
    const fields = ast._tag === "Objects" ? ast.propertySignatures : []
    for (const { name, type } of fields) if (!paths.has(type)) paths.set(type, `${path}.${String(name)}`)
    for (const part of [...childrenOf(ast), ...(ast.encoding ?? []).map(({ to }) => to)])
      if (!paths.has(part)) paths.set(part, path)
  }
  return undefined
}

export const holdsRedacted = (schema: Schema.Constraint): boolean => pathToRedacted(schema) !== undefined

export const refuseRedacted = (schema: Schema.Constraint): void => {
  const path = pathToRedacted(schema)
  if (path === undefined) return
  throw new Error(
    `${path === "" ? "it" : `its field "${path.slice(1)}"`} is a Redacted, whose secret would be sent to the client. ` +
      "Leave it out; or, to send it, use the inner schema and return Redacted.value(…)"
  )
}

/** A schema that encodes each `Redacted` as a fixed text. */
export const withRedactedHidden = (schema: Schema.Top): Schema.Top => {
  if (!holdsRedacted(schema)) return schema
  const hidden = Schema.String.pipe(
    Schema.decodeTo(Schema.Unknown, {
      decode: SchemaGetter.transform((text) => text),
      encode: SchemaGetter.transform(() => "<redacted>")
    })
  ).ast
  const hide = (ast: AST.AST): AST.AST => (isRedacted(ast) ? copy(hidden, { context: ast.context }) : ast)
  return Schema.make(rewrite(schema.ast, hide, { typeParameters: true }))
}
