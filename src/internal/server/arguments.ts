/** What only the text of a request can tell about its arguments. */
import { holdsUnsafeNumber } from "../base/json.ts"
import { CarriedRequest } from "./call/carried.ts"
import { type Request, shortFrameBytes } from "../protocol/messages.ts"
import { pathToRounded, sourceAt } from "../protocol/source.ts"
import { Mismatch } from "../schema/codec.ts"
import { roundedInteger } from "../schema/slips.ts"

/** Every integer with fewer digits is exact. Written out, the pattern skips ahead, and is seven times as fast as `\d{16}`. */
const manyDigits = new RegExp(String.raw`\d`.repeat(16))

/** The first integer among the arguments that parsing has rounded. Its value could as well be that of a float. */
export const roundedArgument = (request: Request, args: unknown): Mismatch | undefined => {
  const { text, bytes } = request.frame
  if ((bytes > shortFrameBytes && !manyDigits.test(text)) || !holdsUnsafeNumber(args)) return undefined
  const place = request instanceof CarriedRequest ? ["params", "arguments", "arguments"] : ["params", "arguments"]
  const path = pathToRounded(sourceAt(text, place))
  return path && new Mismatch({ path, expected: roundedInteger })
}
