/** The command line of a program that calls `Cli.run`, which may have flags of its own beside ours. */
import { Mistake } from "../base/mistake.ts"
import {
  type Flags,
  flagsOf,
  type FlagTable,
  helpOn,
  orUsage,
  parse,
  print,
  serverFlags,
  type Values
} from "./flags.ts"

/** A flag of the program's own. */
export interface Flag {
  readonly type: "string" | "boolean"
  /** Its line in `--help`. */
  readonly description?: string | undefined
  /** Lets it be given several times, and makes its value a list. */
  readonly multiple?: true
}

/** The command line, as `Cli.parse` has read it. */
export interface CommandLine<T extends Readonly<Record<string, Flag>>> {
  /** The value of each of the program's flags that was given. */
  readonly values: Values<T>
  /** The arguments that are no flags. */
  readonly positionals: ReadonlyArray<string>
}

/** A process has one command line, so what has been declared of it holds for whoever reads it next. */
let table: FlagTable & typeof serverFlags = serverFlags
let maxPositionals = 0
/** Set if `declare` has given no values. The program must not run without them, whatever arguments it goes on to give. */
let mistake: unknown

export const scriptName = (): string => /[^\\/]*$/.exec(process.argv[1] ?? "")?.[0] || "server"

export const declare = <T extends Readonly<Record<string, Flag>>>(flags: T, positionals: number): CommandLine<T> => {
  const rows = Object.entries(flags).map(([name, { description = "", ...flag }]) => {
    if (Object.hasOwn(serverFlags, name))
      throw new Mistake(`Cli.run has the flag --${name} already; choose another name`)
    return [name, { ...flag, help: [flag.type === "string" ? `--${name} VALUE` : `--${name}`, description] }] as const
  })
  table = { ...Object.fromEntries(rows), ...table }
  maxPositionals = Math.max(maxPositionals, positionals)
  try {
    const { values, words, rest = [] } = parse(process.argv.slice(2), table)
    const given = Object.entries(values).filter(([name]) => Object.hasOwn(flags, name))
    return { values: Object.fromEntries(given) as Values<T>, positionals: [...words, ...rest] }
  } catch (error) {
    mistake = error
    return { values: {}, positionals: [] }
  }
}

/** Gives nothing if it has printed the help, or what is wrong with the command line. */
export const readFlags = (program: string, args: ReadonlyArray<string> = process.argv.slice(2)): Flags | undefined => {
  const flags = orUsage(program, () => {
    if (mistake !== undefined) throw mistake
    return flagsOf(parse<typeof serverFlags>(args, table), maxPositionals)
  })
  if (!flags?.help) return flags
  print(`Usage: ${program} [options]${maxPositionals > 0 ? " [arguments]" : ""}\n\n${helpOn("Options", table)}`)
  return undefined
}
