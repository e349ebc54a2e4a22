/** Judges the size of what comes in, by the bounds of the server and of the item that it is for. */
import { ArgumentLimit, InputLimit, type WireError } from "../../Errors.ts"
import { frameOverheadBytes } from "../base/bounds.ts"
import { isAbsent, type JsonObject } from "../base/json.ts"
import { byteLength, toUtf8 } from "../base/platform.ts"
import { type FrameLimits, frameTooLong, ordinaryFrameBytes } from "./frameLimits.ts"
import { type Frame, type Refusal, refusal, refusedTargets, shortFrameBytes, type Target } from "./messages.ts"
import { maxPriceOf, priceOf, textBytes } from "./price.ts"
import { Scanner } from "./scanner.ts"
import { sourceAt } from "./source.ts"

/** The size of a request's `arguments`, as they were received. */
export const argumentBytes = (frame: Frame, params: JsonObject): number =>
  isAbsent(params.arguments) ? 0 : byteLength(sourceAt(frame.text, ["params", "arguments"]))

const scan = ({ text }: Frame): Scanner => {
  const scanner = new Scanner()
  scanner.feed(toUtf8(text))
  return scanner
}

const refuseFrame = (
  limits: FrameLimits,
  target: Target | undefined,
  id: string | undefined,
  of: Refusal["of"]
): Refusal => {
  const item = target && limits.items?.boundOf(target)
  const ordinary = ordinaryFrameBytes(limits)
  const isLarge = item?.mayBeHidden === false && item.maxInputBytes + frameOverheadBytes > ordinary
  const error =
    isLarge && id !== undefined && of === "request"
      ? new ArgumentLimit({ value: item.maxInputBytes })
      : frameTooLong(ordinary)
  if (target !== undefined) refusedTargets.set(error, target)
  return refusal(error, id, undefined, of)
}

/**
 * A transport lets through any frame that the largest item could need. This holds each to the bound of its own item, before
 * it is parsed, since parsed JSON takes up to 50 times the memory of its text.
 */
export const withinFrameLimit = (frame: Frame | Refusal, limits: FrameLimits): Frame | Refusal => {
  const { items } = limits
  if (items === undefined) return frame
  if (frame._tag === "Refusal") {
    if (frame.error._tag !== "InputLimit" || frame.error.limit !== "maxMessageBytes") return frame
    return refuseFrame(limits, refusedTargets.get(frame.error), frame.id, frame.of)
  }
  if (frame.bytes <= items.ordinaryFrameBytes) return frame
  const { id, kind, target } = scan(frame)
  const item = items.boundOf(target)
  const fits = item !== undefined && frame.bytes <= item.maxInputBytes + frameOverheadBytes
  return fits && kind === "request" && id !== undefined ? frame : refuseFrame(limits, target, id, kind)
}

/** Refuses, before it is parsed, a frame that no amount of waiting would find the memory for. */
export const withinMemory = (frame: Frame | Refusal, { memory }: FrameLimits): Frame | Refusal => {
  if (frame._tag === "Refusal" || frame.bytes <= shortFrameBytes) return frame
  const { text, bytes } = frame
  const price = priceOf(text, bytes)
  if (textBytes(text, bytes) + price <= maxPriceOf(memory)) return { _tag: "Frame", text, bytes, price }
  const { id, kind, target } = scan(frame)
  const error = new InputLimit({ limit: "memory", value: memory })
  refusedTargets.set(error, target)
  return refusal(error, id, undefined, kind)
}

/** The error for a request that is past the server's bounds, and whether its item's bounds let it in all the same. */
export const excessOf = (
  frame: Frame,
  method: string,
  params: JsonObject,
  limits: FrameLimits
): { readonly error: WireError; readonly excused: boolean } | undefined => {
  const bytes = argumentBytes(frame, params)
  const ordinary = ordinaryFrameBytes(limits)
  const isLong = limits.items !== undefined && frame.bytes > ordinary
  if (bytes <= limits.maxInputBytes && !isLong) return undefined
  const item = limits.items?.boundOf({ method, name: params.name })
  const excused = item !== undefined && bytes <= item.maxInputBytes
  if (!excused && item?.mayBeHidden === false)
    return { error: new ArgumentLimit({ value: item.maxInputBytes }), excused }
  return { error: isLong ? frameTooLong(ordinary) : new ArgumentLimit({ value: limits.maxInputBytes }), excused }
}
