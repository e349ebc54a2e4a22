/** Parses YAML within bounds. This module is loaded on first need. */
import {
  Composer,
  type CST,
  type Document,
  isAlias,
  isCollection,
  isNode,
  isPair,
  Lexer,
  LineCounter,
  Parser
} from "yaml"
import { cut, oneLine } from "../../base/json.ts"
import { maxDepth, maxValues, maxYamlAliases, maxYamlTokens } from "./bounds.ts"
import { Excess, Fault } from "./place.ts"

/** The parser's own loop, with a look at how much it holds after each token. */
function* treesOf(text: string, lines: LineCounter): Generator<CST.Token> {
  const parser = new Parser(lines.addNewLine)
  let tokens = 0
  lines.addNewLine(0)
  for (const token of new Lexer().lex(text)) {
    if (++tokens > maxYamlTokens) throw new Excess(`has over ${maxYamlTokens} tokens of YAML; give it as JSON`)
    yield* parser.next(token)
    // The stack also holds the document and a scalar.
    if (parser.stack.length > maxDepth + 2) throw new Excess(`nests more than ${maxDepth} levels deep`)
  }
  yield* parser.end()
}

type Position = number | ReadonlyArray<number> | { readonly offset: number }

/** The first document of a text. The library would collect an error for every mistake, so the first one ends it. */
const compose = (text: string): Document.Parsed => {
  const lines = new LineCounter()
  let first: Fault | undefined
  const fail = (at: Position, message: string): never => {
    const { line, col } = lines.linePos(typeof at === "number" ? at : "offset" in at ? at.offset : at[0]!)
    throw (first ??= new Fault(`is not valid YAML: ${oneLine(cut(message, 256))} at line ${line}, column ${col}`))
  }
  // To find a repeated key, the library compares each with all before it. As in JSON, the last one wins.
  const composer = new Composer({ merge: true, uniqueKeys: false, stringKeys: true, schema: "core" })
  const onError = (at: Position, _code: string, message: string, isWarning = false): void =>
    isWarning ? undefined : fail(at, message)
  Object.assign(composer, { onError })
  for (const tree of treesOf(text, lines)) {
    if (tree.type === "error") fail(tree, tree.message)
    for (const document of composer.next(tree)) return document
  }
  return [...composer.end(true)][0]!
}

/** The library's own guard refuses an anchor that is merely used often, so what aliases stand for is counted here. */
const checkAliases = (root: unknown): void => {
  const anchors = new Map<string, { values: number }>()
  let aliases = 0
  const count = (node: unknown): number => {
    if (isPair(node)) return count(node.key) - 1 + count(node.value)
    if (isAlias(node)) {
      if (++aliases > maxYamlAliases) throw new Excess(`has over ${maxYamlAliases} aliases`)
      return anchors.get(node.source)?.values ?? 1
    }
    // An alias inside its own anchor finds it still infinite.
    const size = { values: Infinity }
    if (isNode(node) && node.anchor !== undefined) anchors.set(node.anchor, size)
    const items: ReadonlyArray<unknown> = isCollection(node) ? node.items : []
    size.values = items.reduce((sum: number, item) => sum + count(item), 1)
    if (size.values > maxValues) throw new Excess(`has aliases that expand to over ${maxValues} values`)
    return size.values
  }
  count(root)
}

export const parseYaml = (text: string): unknown => {
  // YAML ends a line at a lone carriage return too, and the library does not.
  const document = compose(text.replace(/\r(?!\n)/g, "\n"))
  const [error] = document.errors
  if (error) throw new Fault(`is not valid YAML: ${oneLine(error.message)}`)
  checkAliases(document.contents)
  return document.toJS({ maxAliasCount: -1 })
}
