/** Effect Schemas. Their JSON codec keeps every JavaScript value apart, which is more than a model should be shown. */
import * as Effect from "effect/Effect"
import * as Schema from "effect/Schema"
import * as AST from "effect/SchemaAST"
import * as SchemaIssue from "effect/SchemaIssue"
import * as SchemaParser from "effect/SchemaParser"
import * as SchemaJITCompiler from "effect/schema/SchemaJITCompiler"
import { type JsonObject, objectOrEmpty } from "../json.ts"
import { type Codec, Mismatch, type Side } from "./codec.ts"
import { isPortable, normalise } from "./publish.ts"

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

/** What has been written about a schema and each of its checks. The latest wins. */
const writtenOn = (ast: AST.AST): JsonObject =>
  Object.assign({}, ast.annotations, ...(ast.checks ?? []).map((check) => check.annotations)) as JsonObject

const pick = (annotations: JsonObject, keys: ReadonlyArray<string>): JsonObject =>
  Object.fromEntries(keys.flatMap((key) => (annotations[key] === undefined ? [] : [[key, annotations[key]]])))

const wording = ["title", "description", "x-mcp-header"]
const samples = ["default", "examples"]

/** Adds keywords as one more check, which Effect publishes after all the others. A reference can take no check. */
const withKeywords = (ast: AST.AST, keywords: JsonObject): AST.AST => {
  if (Object.keys(keywords).length === 0) return ast
  if (ast._tag === "Suspend") return copy(ast, { annotations: { ...ast.annotations, ...keywords } })
  const note = Schema.makeFilter(() => true, { ...keywords, toJsonSchema: () => ({}) })
  return copy(ast, { checks: [...(ast.checks ?? []), note] as unknown as AST.Checks })
}

/**
 * Effect counts UTF-16 units where JSON Schema counts characters, so it halves a minimum length and leaves out a pattern
 * that lacks the `u` flag. An output must not promise more than that. For an input, the model needs the rule as written.
 */
const asWritten = (check: AST.Check<unknown>): AST.Check<unknown> => {
  if (check._tag === "FilterGroup")
    return new AST.FilterGroup(check.checks.map(asWritten) as unknown as AST.Checks, check.annotations)
  const { id, payload } = objectOrEmpty(check.annotations?.representation)
  const { minLength, minimum, maximum, source, flags } = objectOrEmpty(payload)
  const publishing = (keywords: JsonObject): AST.Check<unknown> => check.annotate({ toJsonSchema: () => keywords })
  if (id === "effect/schema/isMinLength") return publishing({ minLength })
  if (id === "effect/schema/isBetweenLength") return publishing({ minLength: minimum, maxLength: maximum })
  const isPlainPattern = id === "effect/schema/isPattern" && flags === "" && isPortable(String(source))
  return isPlainPattern ? publishing({ pattern: source }) : check
}

/** What a schema holds, apart from `undefined`. A sample of the decoded form suits an encoded one of the same kind. */
const kindOf = (ast: AST.AST): string =>
  ast._tag === "Union" ? [...new Set(ast.types.filter((type) => !AST.isUndefined(type)).map(kindOf))].join() : ast._tag

/** The encoded form, with all that the author wrote: Effect drops what is on a decoded form or on a custom check. */
const forPublishing = (ast: AST.AST, side: Side): AST.AST => {
  const written = writtenOn(ast)
  const encoded = ast.encoding?.at(-1)?.to
  if (encoded !== undefined) {
    const isDate = encoded._tag === "String" && dateTypes.has(objectOrEmpty(ast.annotations?.representation).id)
    const keys = kindOf(ast) === kindOf(encoded) ? [...wording, ...samples] : wording
    return withKeywords(encoded, { ...pick(written, keys), ...(isDate && { format: "date-time" }) })
  }
  let shown = ast
  if (ast._tag === "Union") shown = copy(ast, { types: ast.types.filter((type) => !AST.isUndefined(type)) })
  if (ast._tag === "String" && side === "input") {
    shown = copy(ast, { checks: ast.checks?.map(asWritten) as AST.Checks | undefined })
  }
  return ast.checks === undefined ? shown : withKeywords(shown, pick(written, [...wording, ...samples, "format"]))
}

const publish = (ast: AST.AST, side: Side): JsonObject => {
  const shown = Schema.make(rewrite(ast, (node) => forPublishing(node, side)))
  const { schema, definitions } = Schema.toJsonSchemaDocument(shown, {
    referencePolicy: () => undefined,
    includeAnnotationKey: (key) => key === "x-mcp-header"
  })
  return normalise({ ...schema, $defs: definitions }, side)
}

const format = SchemaIssue.makeFormatterStandardSchemaV1()

const mismatchOf = (issue: SchemaIssue.Issue): Mismatch => {
  const [first] = format(issue).issues
  // JSON has no `undefined` to send.
  const expected = first?.message.replace(/ \| undefined$/, "") ?? "Invalid"
  return new Mismatch({ path: (first?.path ?? []) as Array<PropertyKey>, expected })
}

/** With `hot`, the parser is compiled to JavaScript, which pays off for a schema that is used again and again. */
export const fromEffect = (schema: Schema.Constraint, side: Side, hot: boolean): Codec => {
  const ast = rewrite(Schema.toCodecJson(schema).ast, plain)
  const parsed = rewrite(ast, forParsing)
  const directed = side === "input" ? parsed : AST.flip(parsed)
  if (hot) SchemaJITCompiler.enable(directed)
  // The services that a schema needs are part of its item's requirements.
  const parse = SchemaParser.decodeUnknownEffect(Schema.make<Schema.Codec<unknown>>(directed))
  return { json: publish(ast, side), convert: (value) => Effect.mapErrorEager(parse(value), mismatchOf) }
}
