/** Keeps the work that ajv does in proportion to the size of a value, which a client chooses. */
import { _, type Ajv, type CodeKeywordDefinition, type KeywordCxt, Name, str } from "ajv"
import { type JsonObject, objectOrEmpty } from "../base/json.ts"
import { tagsFirst, tagsOf } from "./branches.ts"
import { Check, isMultiple, TooCostly, type Verdict } from "./check.ts"
import { isContainer } from "./effort.ts"
import { resolve } from "./publish.ts"

type Compiler = Pick<Ajv, "addKeyword" | "removeKeyword" | "getKeyword" | "compile">

/** Runs `prepare` ahead of the code that ajv writes for a keyword. Each compiler has its own copy of a definition. */
const amend = (compiler: Compiler, keywords: ReadonlyArray<string>, prepare: (cxt: KeywordCxt) => void): void => {
  for (const keyword of keywords) {
    const definition = compiler.getKeyword(keyword) as CodeKeywordDefinition | false
    if (definition === false) continue
    const { code } = definition
    definition.code = (cxt, ruleType) => {
      prepare(cxt)
      code(cxt, ruleType)
    }
  }
}

/** ajv keeps the errors of every element that `contains` has tried, and copies them all at each reference. */
const forgetMisses = (cxt: KeywordCxt): void => {
  const subschema = cxt.subschema.bind(cxt)
  cxt.subschema = (applied, valid) => {
    const result = subschema(applied, valid)
    cxt.reset()
    return result
  }
}

/** ajv escapes a key anew for the path of each error and reference below it. A message shows only a key's start. */
const cutKeysInPaths = (cxt: KeywordCxt): void => {
  const subschema = cxt.subschema.bind(cxt)
  cxt.subschema = (applied, valid) => {
    const { dataProp: key, ...rest } = applied
    if (!(key instanceof Name)) return subschema(applied, valid)
    const { errorPath } = cxt.it
    const step = _`${key}.slice(0, 65).replaceAll("~", "~0").replaceAll("/", "~1")`
    Object.assign(cxt.it, { errorPath: str`${errorPath}/${step}` })
    const result = subschema({ ...rest, data: _`${cxt.data}[${key}]` }, valid)
    Object.assign(cxt.it, { errorPath })
    return result
  }
}

const reorder = (cxt: KeywordCxt): void => {
  cxt.schema = Object.fromEntries(tagsFirst(objectOrEmpty(cxt.schema)))
}

/** The branch itself, or what it refers to. Below an `$id`, a reference has another base, and is not followed. */
const targetOf = (branch: JsonObject, { baseId, schemaEnv }: KeywordCxt["it"]): JsonObject => {
  const { root } = schemaEnv
  const isLocal = baseId === root.baseId && branch.$id === undefined && String(branch.$ref).startsWith("#/")
  return (isLocal && resolve(objectOrEmpty(root.schema), branch.$ref)) || branch
}

/**
 * Passes over a branch whose tag rules it out, where ajv would build an error. The first branch is still tried, since its
 * error is the one that is reported.
 */
const skipByTag = (cxt: KeywordCxt): void => {
  const { gen, data } = cxt
  const subschema = cxt.subschema.bind(cxt)
  const tags = (cxt.schema as ReadonlyArray<unknown>).map((branch, index) =>
    index === 0 ? undefined : tagsOf(targetOf(objectOrEmpty(branch), cxt.it)).find(({ value }) => !isContainer(value))
  )
  const isRecord = _`typeof ${data} == "object" && ${data} !== null && !Array.isArray(${data})`
  const read = (key: string): Name =>
    gen.const("tag", _`${isRecord} && Object.hasOwn(${data}, ${key}) ? ${data}[${key}] : undefined`)
  const keys = new Set(tags.flatMap((tag) => (tag === undefined ? [] : [tag.key])))
  const sentUnder = new Map([...keys].map((key) => [key, read(key)]))
  cxt.subschema = (applied, valid) => {
    const tag = tags[applied.schemaProp as number]
    if (tag === undefined) return subschema(applied, valid)
    const sent = sentUnder.get(tag.key)
    gen.if(_`${sent} !== ${tag.value as string} && ${sent} !== undefined`)
    gen.var(valid, false)
    gen.else()
    const result = subschema(applied, valid)
    gen.endIf()
    return result
  }
}

export const compileBounded = (compiler: Compiler, schema: JsonObject): ((value: unknown) => Verdict) => {
  // Checks are synchronous, so there is one at a time. Most schemas never need to make one.
  let check: Check | undefined
  let references = 0
  amend(compiler, ["$ref", "$dynamicRef", "$recursiveRef"], ({ gen, data }) => {
    const reference = references++
    const visit = (value: unknown): void => {
      if (isContainer(value)) (check ??= new Check()).visit(reference, value)
    }
    gen.code(_`${gen.scopeValue("keyword", { ref: visit })}(${data})`)
  })
  amend(compiler, ["properties"], reorder)
  amend(compiler, ["anyOf", "oneOf"], skipByTag)
  amend(compiler, ["contains"], forgetMisses)
  amend(compiler, ["additionalProperties", "patternProperties", "unevaluatedProperties"], cutKeysInPaths)
  compiler.removeKeyword("multipleOf").addKeyword({
    keyword: "multipleOf",
    type: "number",
    errors: false,
    error: { message: ({ schema: step }) => `must be multiple of ${Number(step)}` },
    validate: (step: number, value: number) => isMultiple(step, value)
  })
  // ajv compares each pair of elements, unless it knows that they are scalars.
  compiler.removeKeyword("uniqueItems").addKeyword({
    keyword: "uniqueItems",
    type: "array",
    errors: false,
    error: { message: "must NOT have duplicate items" },
    validate: (wanted: boolean, list: Array<unknown>) =>
      !wanted || list.length < 2 || (check ??= new Check()).areDistinct(list)
  })
  const validate = compiler.compile(schema)
  return (value) => {
    try {
      return validate(value) ? "valid" : validate.errors?.[0]
    } catch (error) {
      if (error instanceof TooCostly) return "too costly"
      throw error
    } finally {
      check = undefined
    }
  }
}
