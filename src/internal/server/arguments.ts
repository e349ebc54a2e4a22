/** What only the text of a request can tell about its arguments. */
import { holdsUnsafeNumber } from "../base/json.ts"
import { CarriedRequest } from "./call/carried.ts"
import { type Request, shortFrameBytes } from "../protocol/messages.ts"
import { exactly, isRounded, pathToRounded, sourceAt } from "../protocol/source.ts"
import { Mismatch } from "../schema/codec.ts"
import { roundedInteger } from "../schema/slips.ts"

/** Every integer with fewer digits is exact. Written out, the pattern skips ahead, and is seven times as fast as `\d{16}`. */
const manyDigits = new RegExp(String.raw`\d`.repeat(16))

/** The text of the arguments, if they have an integer that a number may not hold. */
const sourceIfUnsafe = (request: Request, args: unknown): string | undefined => {
  const { text, bytes } = request.frame
  if ((bytes > shortFrameBytes && !manyDigits.test(text)) || !holdsUnsafeNumber(args)) return undefined
  return sourceAt(
    text,
    request instanceof CarriedRequest ? ["params", "arguments", "arguments"] : ["params", "arguments"]
  )
}

/** The first integer among the arguments that parsing has rounded. Its value could as well be that of a float. */
export const roundedArgument = (request: Request, args: unknown): Mismatch | undefined => {
  const source = sourceIfUnsafe(request, args)
  const path = source === undefined ? undefined : pathToRounded(source)
  return path && new Mismatch({ path, expected: roundedInteger })
}

/** The arguments with the digits that parsing has lost. An integer that is just a float's may have been rounded by the host, and stays a number. */
export const exactArguments = (request: Request, args: unknown): unknown => {
  const source = sourceIfUnsafe(request, args)
  return (source && exactly(source, isRounded)) ?? args
}
