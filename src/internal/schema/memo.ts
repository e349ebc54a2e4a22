/**
 * Keeps the work of a recursive Effect Schema in proportion to its input. The branches of a union each parse the children that
 * they share, which doubles with every level, so the outcome for each object is remembered wherever the schema recurs.
 */
import * as Effect from "effect/Effect"
import * as Exit from "effect/Exit"
import type * as AST from "effect/SchemaAST"
import type { Issue } from "effect/SchemaIssue"
import { copy, onlyChecks, rewrite } from "./ast.ts"
import { Budget, isContainer, weigh } from "./effort.ts"

type Parsed = Effect.Effect<unknown, Issue>
type Options = AST.ParseOptions & { readonly [current]?: Memo }
type Parser = (input: unknown, options: Options) => Parsed

/** How Effect's interpreter and its compiler both ask a suspended schema for its parser. */
interface Suspend extends AST.Suspend {
  getParser(this: Suspend, compile: (ast: AST.AST) => Parser): Parser
}

const current = Symbol("memo")

/** How many times the size of an input its transformations may make for parsing, before that draws on the spare steps. */
const freeCopies = 16

/** What a suspended schema stands for. */
interface Target {
  readonly ast: AST.AST
  readonly parser: Parser
  readonly onlyChecks: boolean
}

const givenUp: Parsed = Exit.die("The check was given up")

/** What is known during one check. */
export class Memo {
  readonly options: Options = { [current]: this }
  readonly #outcomes = new Map<AST.AST, Map<object, Parsed>>()
  readonly #seen = new Set<object>()
  readonly #budget: Budget | undefined

  /** A transformation can make new objects to parse without end. With an `input`, its size limits how many. */
  constructor(input?: unknown) {
    this.#budget = input === undefined ? undefined : new Budget(freeCopies * weigh(input, this.#seen))
  }

  get isSpent(): boolean {
    return this.#budget?.isSpent === true
  }

  /** The outcome for an input that need not, or may not, be parsed. */
  recall({ ast }: Target, input: unknown): Parsed | undefined {
    const isPaidFor = isContainer(input) ? this.#seen.has(input) : typeof input !== "string"
    if (this.isSpent || (!isPaidFor && this.#budget?.spend(weigh(input, this.#seen) - 1) === false)) return givenUp
    return isContainer(input) ? this.#outcomes.get(ast)?.get(input) : undefined
  }

  remember(target: Target, input: unknown, parsed: Parsed): Parsed {
    if (!isContainer(input)) return parsed
    if (!Exit.isExit(parsed)) return Effect.flatMap(Effect.exit(parsed), (exit) => this.remember(target, input, exit))
    const outcomes = this.#outcomes.get(target.ast) ?? new Map<object, Parsed>()
    this.#outcomes.set(target.ast, outcomes.set(input, parsed))
    // A declaration such as `Option` checks its decoded contents again at each level above them.
    if (target.onlyChecks && Exit.isSuccess(parsed) && isContainer(parsed.value)) outcomes.set(parsed.value, parsed)
    return parsed
  }
}

/** The parser is called here and not by the memo, so that a level of nesting takes no more frames of the stack. */
const getParser: Suspend["getParser"] = function (compile) {
  let target: Target | undefined
  return (input, options) => {
    target ??= { ast: this.thunk(), parser: compile(this.thunk()), onlyChecks: onlyChecks(this.thunk()) }
    const memo = options[current]
    if (memo === undefined) return target.parser(input, options)
    return memo.recall(target, input) ?? memo.remember(target, input, target.parser(input, options))
  }
}

/** An AST that uses the `Memo` whose options it is parsed with, or `undefined` if it does not recur. */
export const memoising = (root: AST.AST): AST.AST | undefined => {
  let recurs = false
  const change = (ast: AST.AST): AST.AST => {
    if (ast._tag !== "Suspend") return ast
    recurs = true
    return copy(ast as Suspend, { getParser })
  }
  const rewritten = rewrite(root, change, { typeParameters: true })
  return recurs ? rewritten : undefined
}
