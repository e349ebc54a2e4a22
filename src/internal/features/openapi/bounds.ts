/** What a document may make a server hold and do while it starts. */
import { MiB } from "../../base/bounds.ts"

/** The text of a document and its files, in UTF-8; and the characters of its strings, once its aliases are expanded. */
export const maxDocumentBytes: number = 32 * MiB
/** Its values, with a YAML alias counted as all that it stands for. */
export const maxValues: number = 2_000_000
export const maxDepth: number = 256
/** The commas, opening brackets, and colons and dashes before a space, in one text of YAML; and its lines and escapes. */
export const maxYamlMarks: number = 600_000
export const maxFiles: number = 10_000
export const maxOperations: number = 10_000
/** References in a row that lead to no property or element. */
export const maxHops: number = 64
/** The references that checking one value may follow, before those of its properties and elements. */
export const maxFanOut: number = 10_000
/** Values that are read to make the tools. One that many references lead to may be read for each. */
export const maxReads: number = 5_000_000
/** The definitions of all tools, as JSON; and as much again for the schemas that they refer to. */
export const maxDefinitionBytes: number = 32 * MiB
/** The official client gives up on a list of more pages. */
export const maxListPages: number = 64
