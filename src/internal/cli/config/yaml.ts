/** A config file in YAML. */
import { isAlias, isCollection, isMap, isNode, isScalar, isSeq, type Node, parseDocument, Scalar, visit } from "yaml"
import type { Leaf, Parsed, Path, Problem, Span } from "./syntax.ts"

/** The members or elements of a node, each with the node at which it begins. */
const childrenOf = (node: unknown): Array<readonly [key: string | number, value: unknown, start: unknown]> => {
  if (isSeq(node)) return node.items.map((item, index) => [index, item, item])
  return isMap(node) ? node.items.map(({ key, value }) => [String(key), value, key]) : []
}

const spanIn = (root: Node | null, path: Path): Span | undefined => {
  let [node, start]: Array<unknown> = [root, root]
  for (const step of path) [, node, start] = childrenOf(node).find(([key]) => key === step) ?? []
  if (!isNode(start)) return undefined
  const [offset] = start.range!
  const spelling = isScalar(node) ? node.source : undefined
  return { offset, end: (isNode(node) ? node : start).range![1], spelling }
}

/** A collection in brackets is one value, since a file that ended within it would not parse. */
const leavesOf = (node: unknown, path: Path): Array<Leaf> => {
  if (isCollection(node) && !node.flow)
    return childrenOf(node).flatMap(([key, value]) => leavesOf(value, [...path, key]))
  const isOpen = isScalar(node) && node.type === Scalar.PLAIN && typeof node.value !== "boolean"
  return [{ path, text: isScalar(node) ? (node.source ?? "") : String(node), isOpen }]
}

const quoteIt = "; put a value that has *, $, { or a colon and a space in quotes"

/** What the parser's own message would not lead to. */
const adviceFor = (line: string): string => {
  if (line.includes("\u00a0")) return "; this line has a no-break space, so type its spaces again"
  if (line.startsWith("```")) return "; remove the lines with ```"
  return /(?:^|[\s[,])(?:\*|\$\{)/.test(line) ? quoteIt : ""
}

export const parseYaml = (saved: string): Parsed => {
  // YAML allows a lone CR as a line break, and this parser does not.
  const text = saved.replace(/\r(?!\n)/g, "\n")
  const document = parseDocument(text, { prettyErrors: false, stringKeys: true, merge: true })
  const problems: Array<Problem> = [...document.errors, ...document.warnings].map(({ pos: [offset], message }) => {
    // The rest of a message quotes the file, which may hold a secret.
    const problem = message
      .replace(/(?:: |(?<=escape sequence) ).*$/s, "")
      .replace(/^[A-Z](?=[a-z])/, (first) => first.toLowerCase())
    const line = text.slice(text.lastIndexOf("\n", offset) + 1).split("\n", 1)[0]!
    return { offset, problem: problem + adviceFor(line) }
  })
  const anchors = new Set<string | undefined>()
  visit(document, {
    Pair: (_, { key, value }) => {
      if (!isScalar(key) || key.source !== "<<" || key.type !== Scalar.PLAIN) return undefined
      const sources = (isSeq(value) ? value.items : [value]).map((each) =>
        isAlias(each) ? each.resolve(document) : each
      )
      if (sources.every(isMap)) return undefined
      problems.push({ offset: key.range![0], problem: "<< must be followed by an alias of an object" })
      return visit.REMOVE
    },
    Node: (_, node) => {
      if (!isAlias(node)) return void anchors.add(node.anchor)
      if (anchors.has(node.source)) return undefined
      problems.push({ offset: node.range![0], problem: `a * begins an alias, and there is no such anchor${quoteIt}` })
      return Object.assign(new Scalar(null), { range: node.range! })
    }
  })
  const { contents } = document
  return {
    value: contents === null ? undefined : document.toJS({ maxAliasCount: -1 }),
    problems: problems.sort((a, b) => a.offset - b.offset),
    spanOf: (path) => spanIn(contents, path),
    outline: { leaves: leavesOf(contents, []), hasEndMark: document.directives.docEnd }
  }
}
