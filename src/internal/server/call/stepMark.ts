/** Tells the async code inside a step from the code that runs beside it. */
import { makeAsyncStorage } from "../../base/platform.ts"
import type { AsyncStorage } from "../../base/primitives.ts"

/** Made by the first step, since before Node 24 it slows every promise. */
let storage: AsyncStorage<object> | undefined

/** A socket that the work opens may keep `mark` alive, so it should refer to nothing. */
export const runMarked = <A>(mark: object, work: () => A): A => {
  storage ??= makeAsyncStorage()
  return storage === undefined ? work() : storage.run(mark, work)
}

/** Whether the running code is inside `runMarked` with this mark. It is true too where the runtime cannot tell. */
export const mayBeMarked = (mark: object): boolean => storage === undefined || storage.getStore() === mark
