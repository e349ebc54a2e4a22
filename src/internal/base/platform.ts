/** The primitives of this runtime. `package.json` maps `#primitives` to those of `node/`, `workerd.ts` or `web.ts`. */
import { primitives } from "#primitives"
import type { Primitives } from "./primitives.ts"

export const {
  allocate,
  appenderTo,
  byteLength,
  cancelLater,
  captureContext,
  decodeBase64,
  decrypt,
  deriveKey,
  detach,
  digest,
  encodeBase64,
  encrypt,
  heapLimit,
  holdRequest,
  inBackground,
  later,
  makeAsyncStorage,
  nextTurn,
  toUtf8
}: Primitives = primitives

/** A timer with a longer delay fires at once. */
export const longestTimerMillis: number = 2 ** 31 - 1
