/** What a parser gives of a config file, and the parsers for JSON with comments and for TOML. */
import * as jsonc from "jsonc-parser"
import * as toml from "smol-toml"

export type Path = ReadonlyArray<string | number>

export interface Span {
  readonly offset: number
  readonly end: number
  /** How a number or a switch is written. */
  readonly spelling?: string | undefined
}

export interface Problem {
  readonly offset: number
  /** It never quotes the file, which may hold a secret. */
  readonly problem: string
}

export interface Leaf {
  readonly path: Path
  readonly text: string
  /** Whether a beginning of it would be a value too. */
  readonly isOpen: boolean
}

/** The values of a file in their order, for a syntax in which the first part of a file is a file too. */
export interface Outline {
  readonly leaves: ReadonlyArray<Leaf>
  readonly hasEndMark: boolean
}

export interface Parsed {
  /** As much as could be read. */
  readonly value: unknown
  readonly problems: ReadonlyArray<Problem>
  /** The keys that an object has twice, where the syntax lets the later one win. */
  readonly repeated?: ReadonlyArray<Problem>
  readonly spanOf: (path: Path) => Span | undefined
  readonly outline?: Outline
}

const repeatedIn = ({ type, children = [] }: jsonc.Node): Array<Problem> => {
  const seen = new Set<unknown>()
  const again =
    type === "object" ? children.filter((pair) => seen.size === seen.add(pair.children![0]!.value).size) : []
  return [
    ...again.map(({ offset }) => ({ offset, problem: "this key is given twice" })),
    ...children.flatMap(repeatedIn)
  ]
}

export const parseJson = (text: string): Parsed => {
  const errors: Array<jsonc.ParseError> = []
  const tree = jsonc.parseTree(text, errors, { allowTrailingComma: true, allowEmptyContent: true })
  const problems = errors.map(({ error, offset }) => {
    const code = jsonc.printParseErrorCode(error)
    const advice = /Escape|Unicode/.test(code) ? "; write each backslash of a path twice" : ""
    return { offset, problem: code.replace(/\B[A-Z]/g, " $&").toLowerCase() + advice }
  })
  const spanOf = (path: Path): Span | undefined => {
    const node = tree && jsonc.findNodeAtLocation(tree, [...path])
    if (node === undefined) return undefined
    const end = node.offset + node.length
    return { offset: node.offset, end, spelling: text.slice(node.offset, end) }
  }
  return { value: tree && jsonc.getNodeValue(tree), problems, repeated: tree ? repeatedIn(tree) : [], spanOf }
}

/** Its parser keeps no positions. */
export const parseToml = (text: string): Parsed => {
  const spanOf = (): undefined => undefined
  try {
    return { value: toml.parse(text, { integersAsBigInt: "asNeeded" }), problems: [], spanOf }
  } catch (error) {
    if (!(error instanceof toml.TomlError)) throw error
    const problem = error.message.split("\n")[0]!.replace(/^Invalid TOML document: /, "")
    const before = text.split("\n").slice(0, error.line - 1)
    const offset = before.reduce((sum, { length }) => sum + length + 1, error.column - 1)
    return { value: undefined, problems: [{ offset, problem }], spanOf }
  }
}
