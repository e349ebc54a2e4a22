/** Effect Schemas. Their JSON codec keeps every JavaScript value apart, which is more than a model should be shown. */
import * as Effect from "effect/Effect"
import * as Schema from "effect/Schema"
import * as AST from "effect/SchemaAST"
import * as SchemaIssue from "effect/SchemaIssue"
import * as SchemaParser from "effect/SchemaParser"
import * as SchemaJITCompiler from "effect/schema/SchemaJITCompiler"
import { type JsonObject, objectOrEmpty } from "../json.ts"
import { type Codec, Mismatch, type Side } from "./codec.ts"
import { normalise } from "./publish.ts"

const nonFiniteAsText = Schema.toCodecJson(Schema.Number).ast.encoding?.[0].transformation
/** An empty struct passes any value through whole. With a key that no value has, it drops stray ones as others do. */
const unusedKey = new AST.PropertySignature(Symbol("unused"), Schema.optionalKey(Schema.Never).ast)
const dateTypes = new Set<unknown>(["effect/schema/Date", "effect/schema/DateTimeUtc"])

const copy = <A extends AST.AST>(ast: A, changes: Partial<A>): A =>
  Object.assign(Object.create(Object.getPrototypeOf(ast) as object) as A, ast, changes)

/** Rebuilds an AST from its leaves up, along the links towards its encoded form. */
const rewrite = (root: AST.AST, change: (ast: AST.AST) => AST.AST): AST.AST => {
  const seen = new Map<AST.AST, AST.AST>()
  const withChildren = (ast: AST.AST): AST.AST => {
    switch (ast._tag) {
      case "Objects":
        return copy(ast, {
          propertySignatures: ast.propertySignatures.map(({ name, type }) => new AST.PropertySignature(name, go(type))),
          indexSignatures: ast.indexSignatures.map(({ parameter, type }) => new AST.IndexSignature(parameter, go(type)))
        })
      case "Arrays":
        return copy(ast, { elements: ast.elements.map(go), rest: ast.rest.map(go) })
      case "Union":
        return copy(ast, { types: ast.types.map(go) })
      case "Suspend":
        return new AST.Suspend(() => go(ast.thunk()), ast.annotations, undefined, ast.encoding, ast.context)
      default:
        return ast
    }
  }
  const go = (ast: AST.AST): AST.AST => {
    let result = seen.get(ast)
    if (result !== undefined) return result
    const links = ast.encoding?.map(({ to, transformation }) => new AST.Link(go(to), transformation))
    result = withChildren(ast)
    result = change(links === undefined ? result : copy(result, { encoding: links as unknown as AST.Encoding }))
    seen.set(ast, result)
    return result
  }
  return go(root)
}

/** Numbers are finite rather than sometimes `"NaN"`, and an optional field is absent rather than sometimes `null`. */
const plain = (ast: AST.AST): AST.AST => {
  if (ast._tag === "Number" && ast.encoding?.[0].transformation === nonFiniteAsText) {
    return copy(ast, { encoding: undefined, checks: [Schema.isFinite(), ...(ast.checks ?? [])] })
  }
  if (ast._tag === "Union" && ast.context?.isOptional) {
    return copy(ast, { types: ast.types.map((type) => (AST.isUndefined(type) ? Schema.Undefined.ast : type)) })
  }
  return ast
}

const forParsing = (ast: AST.AST): AST.AST =>
  ast._tag === "Objects" && ast.propertySignatures.length + ast.indexSignatures.length === 0
    ? copy(ast, { propertySignatures: [unusedKey] })
    : ast

/** The encoded form, with what the author wrote about the decoded one, which Effect would leave behind. */
const forPublishing = (ast: AST.AST): AST.AST => {
  const encoded = ast.encoding?.at(-1)?.to
  if (encoded === undefined) {
    return ast._tag === "Union" ? copy(ast, { types: ast.types.filter((type) => !AST.isUndefined(type)) }) : ast
  }
  const written = { ...ast.annotations, ...AST.resolve(ast) }
  const carried = Object.entries({
    title: written.title,
    description: written.description,
    "x-mcp-header": written["x-mcp-header"],
    format: dateTypes.has(objectOrEmpty(written.representation).id) ? "date-time" : undefined
  }).filter(([, value]) => value !== undefined)
  return copy(encoded, { annotations: { ...encoded.annotations, ...Object.fromEntries(carried) } })
}

const publish = (ast: AST.AST): JsonObject => {
  const { schema, definitions } = Schema.toJsonSchemaDocument(Schema.make(rewrite(ast, forPublishing)), {
    referencePolicy: () => undefined,
    includeAnnotationKey: (key) => key === "x-mcp-header"
  })
  return normalise({ ...schema, $defs: definitions })
}

const format = SchemaIssue.makeFormatterStandardSchemaV1()

const mismatchOf = (issue: SchemaIssue.Issue): Mismatch => {
  const [first] = format(issue).issues
  return new Mismatch({ path: (first?.path ?? []) as Array<PropertyKey>, expected: first?.message ?? "Invalid" })
}

/** With `hot`, the parser is compiled to JavaScript, which pays off for a schema that is used again and again. */
export const fromEffect = (schema: Schema.Constraint, side: Side, hot: boolean): Codec => {
  const ast = rewrite(Schema.toCodecJson(schema).ast, plain)
  const parsed = rewrite(ast, forParsing)
  const directed = side === "input" ? parsed : AST.flip(parsed)
  if (hot) SchemaJITCompiler.enable(directed)
  // The services that a schema needs are part of its item's requirements.
  const parse = SchemaParser.decodeUnknownEffect(Schema.make<Schema.Codec<unknown>>(directed))
  return { json: publish(ast), convert: (value) => Effect.mapErrorEager(parse(value), mismatchOf) }
}
