/** The limits of a server some of whose items may take or give more than the rest. */
import { InputLimit } from "../../Errors.ts"
import type { Limits } from "../../Limits.ts"
import type { Target } from "./messages.ts"
import type { ExtensionIds } from "./peer.ts"

/** What a reader needs to know of an item with limits of its own. */
export interface InputBound {
  readonly maxInputBytes: number
  /** Whether some callers must not learn that the item exists, and so must not be told of its bound. */
  readonly mayBeHidden: boolean
}

/** Here `maxMessageBytes` is the frame of the largest item, which is what a transport must carry. */
export interface FrameLimits extends Limits {
  /** Of the extensions that a client declares, only these are kept. */
  readonly extensionIds?: ExtensionIds
  readonly items?: {
    /** The server's own `maxMessageBytes`. */
    readonly ordinaryFrameBytes: number
    /** The longest frame that any item takes. */
    readonly inputFrameBytes: number
    readonly boundOf: (target: Target) => InputBound | undefined
  }
}

/** The bound on every frame but the request and the result of a large item. */
export const ordinaryFrameBytes = (limits: Pick<FrameLimits, "maxMessageBytes" | "items">): number =>
  limits.items?.ordinaryFrameBytes ?? limits.maxMessageBytes

export const frameTooLong = (value: number): InputLimit => new InputLimit({ limit: "maxMessageBytes", value })
