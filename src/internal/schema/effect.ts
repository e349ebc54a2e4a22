/** Effect Schemas. Their JSON codec keeps every JavaScript value apart, which is more than a model should be shown. */
import * as Effect from "effect/Effect"
import * as Schema from "effect/Schema"
import * as SchemaJITCompiler from "effect/schema/SchemaJITCompiler"
import * as AST from "effect/SchemaAST"
import * as SchemaIssue from "effect/SchemaIssue"
import * as SchemaParser from "effect/SchemaParser"
import * as Eager from "../base/eager.ts"
import { isObject, type JsonObject, objectOrEmpty } from "../base/json.ts"
import { parsedAs } from "./applying.ts"
import { copy, rewrite } from "./ast.ts"
import { type Codec, Mismatch, type Side } from "./codec.ts"
import { tooCostly } from "./effort.ts"
import { Memo, memoising } from "./memo.ts"
import { isPortable } from "./patterns.ts"
import { mapSchema, normalise } from "./publish.ts"
import { refuseRedacted } from "./redacted.ts"
import { roundedInteger, spellsUnsafeInteger } from "./slips.ts"

const nonFiniteAsText = Schema.toCodecJson(Schema.Number).ast.encoding?.[0].transformation
/** An empty struct passes any value through whole. With a key that no value has, it drops stray ones as others do. */
const unusedKey = new AST.PropertySignature(Symbol("unused"), Schema.optionalKey(Schema.Never).ast)
const dateTypes = new Set<unknown>(["effect/schema/Date", "effect/schema/DateTimeUtc"])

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

const transformationOf = ({ ast }: Schema.Top): unknown => ast.encoding?.[0].transformation
const notBlank = Schema.makeFilter(
  (text: unknown) => String(text).trim() !== "" || "Expected a number, and not an empty text"
)
const notRounded = Schema.makeFilter((text: unknown) => !spellsUnsafeInteger(String(text)) || roundedInteger)

/** Effect reads a blank text as 0, and rounds long digits. */
const checksOfNumerals = new Map<unknown, ReadonlyArray<AST.Check<unknown>>>([
  [transformationOf(Schema.NumberFromString), [notBlank, notRounded]],
  [transformationOf(Schema.BigDecimalFromString), [notBlank]]
])

const withExactNumerals = (ast: AST.AST): AST.AST => {
  const links = ast.encoding?.map((link) => {
    const added = checksOfNumerals.get(link.transformation)
    if (added === undefined) return link
    const checks = [...(link.to.checks ?? []), ...added] as unknown as AST.Checks
    return new AST.Link(copy(link.to, { checks }), link.transformation)
  })
  return links === undefined ? ast : copy(ast, { encoding: links as unknown as AST.Encoding })
}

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

/** JSON writes `undefined` in an array as `null`. */
const withNullElements = (ast: AST.AST): AST.AST => {
  const orNull = (element: AST.AST): AST.AST => {
    const encoded = AST.toEncoded(element)
    if (encoded._tag !== "Union" || !encoded.types.some(AST.isUndefined)) return element
    return copy(Schema.NullOr(Schema.make(element)).ast, { context: encoded.context })
  }
  return ast._tag === "Arrays" ? copy(ast, { elements: ast.elements.map(orNull), rest: ast.rest.map(orNull) }) : ast
}

const jsonText = Schema.fromJsonString(Schema.Unknown).ast.encoding?.[0].to.annotations?.expected

/** Where the link to a JSON text is left in place, Effect describes what the text holds, as `contentSchema`. */
const forDeclaring = (ast: AST.AST): AST.AST =>
  ast.encoding?.at(-1)?.to.annotations?.expected === jsonText ? ast : forPublishing(ast, "input")

const describe = (ast: AST.AST, side: Side, show: typeof forPublishing = forPublishing): JsonObject => {
  const sent = side === "output" ? rewrite(ast, withNullElements) : ast
  const shown = Schema.make(rewrite(sent, (node) => show(node, side)))
  const { schema, definitions } = Schema.toJsonSchemaDocument(shown, {
    referencePolicy: () => undefined,
    includeAnnotationKey: (key) => key === "x-mcp-header"
  })
  return { ...schema, $defs: definitions }
}

/** Effect writes `additionalProperties: true` for a struct, which drops other keys, and a schema there for a record. */
const declaredBy = (described: JsonObject): JsonObject =>
  mapSchema(described, (node) => {
    if (node.additionalProperties === true) delete node.additionalProperties
    if (isObject(node.contentSchema)) node[parsedAs] = declaredBy(node.contentSchema)
    return objectOrEmpty(node.not).type === "null" ? { ...node, properties: {} } : node
  })

const format = SchemaIssue.makeFormatterStandardSchemaV1()

/** The way to the first leaf of an issue. The branches of a union share their issues, so there can be too many to format. */
const firstOf = (issue: SchemaIssue.Issue): SchemaIssue.Issue => {
  if ("issue" in issue) return copy(issue, { issue: firstOf(issue.issue) })
  if (!("issues" in issue) || issue.issues[0] === undefined) return issue
  return copy(issue, { issues: [firstOf(issue.issues[0])] })
}

const mismatchOf = (issue: SchemaIssue.Issue): Mismatch => {
  const [first] = format(firstOf(issue)).issues
  // JSON has no `undefined` to send.
  const expected = first?.message.replace(/ \| undefined$/, "") ?? "Invalid"
  return new Mismatch({ path: (first?.path ?? []) as Array<PropertyKey>, expected })
}

/** With `hot`, the parser is compiled to JavaScript, which pays off for a schema that is used again and again. */
export const fromEffect = (schema: Schema.Constraint, side: Side, hot: boolean): Codec => {
  if (side === "output") refuseRedacted(schema)
  const ast = rewrite(Schema.toCodecJson(schema).ast, plain)
  const parsed = rewrite(ast, forParsing)
  const directed = side === "input" ? rewrite(parsed, withExactNumerals) : AST.flip(parsed)
  const recursive = memoising(directed)
  if (hot) SchemaJITCompiler.enable(recursive ?? directed)
  // The services that a schema needs are part of its item's requirements.
  const parse = SchemaParser.decodeUnknownEffect(Schema.make<Schema.Codec<unknown>>(recursive ?? directed))
  const json = normalise(describe(ast, side), side)
  const declared = (): JsonObject => declaredBy(describe(ast, side, forDeclaring))
  if (recursive === undefined) return { json, declared, convert: (value) => Eager.mapError(parse(value), mismatchOf) }
  const convert: Codec["convert"] = (value) => {
    // An output need not be JSON, so it has no size to measure.
    const memo = new Memo(side === "input" ? value : undefined)
    const converted = Eager.mapError(parse(value, memo.options), mismatchOf)
    return Effect.flatMapEager(Effect.exit(converted), (exit) => (memo.isSpent ? Effect.fail(tooCostly()) : exit))
  }
  return { json, declared, convert }
}
