/** Names for items that come from elsewhere, such as another server or a REST API. */
import { digest } from "./platform.ts"

const suffixLength = 8

/** Tells a name from others like it, within `maxLength`. The suffix depends on `seed` alone, so every node gives the same. */
export const withSuffix = (name: string, seed: string, maxLength: number): string =>
  `${name.slice(0, maxLength - suffixLength - 1)}_${digest(seed).replace(/\W/g, "").slice(0, suffixLength)}`

export const prefixPattern: RegExp = /^[\w.-]{0,64}$/

export const isPrefix = (text: string): boolean => prefixPattern.test(text)

export const prefixRule = "must be at most 64 letters, digits, underscores, hyphens and dots"
