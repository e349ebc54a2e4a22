/** Parses YAML within bounds. This module is loaded on first need. */
import { CORE_SCHEMA, loadAll, Type, YAMLException } from "js-yaml"
import { cut, oneLine } from "../../base/json.ts"
import { maxDepth, maxValues, maxYamlMarks } from "./bounds.ts"
import { Excess, Fault } from "./place.ts"

/** A tag of another program, such as CloudFormation's `!Sub`, is passed over. */
const anyTags = (["scalar", "sequence", "mapping"] as const).flatMap((kind) =>
  ["!", "tag:"].map((start) => new Type(start, { kind, multi: true }))
)
const merge = new Type("tag:yaml.org,2002:merge", { kind: "scalar", resolve: (text) => text === "<<" })

/** As in JSON, the last of two equal keys wins. */
const options = {
  schema: CORE_SCHEMA.extend({ implicit: [merge], explicit: anyTags }),
  json: true,
  maxDepth: maxDepth + 2,
  maxTotalMergeKeys: maxValues
}

/** YAML forbids these, and they get into descriptions by way of a wrong encoding. */
const unprintable = /[^\P{Cc}\t\n\r\x85]|[\p{Cs}\ufffe\uffff]/gu

/** Parsing can take a hundred times the size of a text. It holds something for each of these marks. */
const marks = { "keys and elements": /[,[{]|[-?:](?=\s|$)/g, "lines and escapes": /\r\n?|[\n\\]|''/g }

const checkMarks = (text: string): void => {
  for (const [what, pattern] of Object.entries(marks)) {
    let count = 0
    for (const _ of text.matchAll(pattern)) {
      if (++count > maxYamlMarks) throw new Excess(`has over ${maxYamlMarks} ${what} of YAML; give it as JSON`)
    }
  }
}

/** The first document of a text. An alias shares the value of its anchor, so `SizeCheck` counts what they expand to. */
export const parseYaml = (text: string): unknown => {
  checkMarks(text)
  try {
    return loadAll(text.replace(unprintable, "\ufffd"), null, options)[0] ?? null
  } catch (error) {
    if (!(error instanceof YAMLException)) throw error
    if (error.reason.includes("maxDepth")) throw new Excess(`nests more than ${maxDepth} levels deep`)
    const { mark } = error
    const place = mark ? ` at line ${mark.line + 1}, column ${mark.column + 1}` : ""
    throw new Fault(`is not valid YAML: ${oneLine(cut(error.reason, 256))}${place}`)
  }
}
