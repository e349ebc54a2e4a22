/** What a document may make a server hold and do while it starts. */
import { MiB } from "../../base/bounds.ts"

/** The text of a document, in UTF-8; and the characters of its strings, once its aliases are expanded. */
export const maxDocumentBytes: number = 32 * MiB
/** Its values, with a YAML alias counted as all that it stands for. */
export const maxValues: number = 2_000_000
export const maxDepth: number = 256
/** The parser keeps several objects for each token of YAML, and looks up each alias among all the others. */
export const maxYamlTokens: number = 1_000_000
export const maxYamlAliases: number = 10_000
export const maxOperations: number = 10_000
/** References in a row that lead to no property or element. */
export const maxHops: number = 64
/** The references that checking one value may follow, before those of its properties and elements. */
export const maxFanOut: number = 10_000
/** Values that are read to make the tools. One that many references lead to may be read for each. */
export const maxReads: number = 5_000_000
/** The definitions of all tools, as JSON. A schema that many operations share counts for each. */
export const maxDefinitionBytes: number = 32 * MiB
