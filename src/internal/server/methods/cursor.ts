/** Where the next page of a list begins. A cursor holds no state, so any node can continue from it. */
import { decodeBase64, encodeBase64, toUtf8 } from "../../base/platform.ts"

export interface Position {
  /** The entry's place in the order of registration. */
  readonly order: number
  /** How many of the resources that it lists have been sent. */
  readonly skip: number
}

export const start: Position = { order: 0, skip: 0 }

export const toCursor = (list: string, { order, skip }: Position): string =>
  encodeBase64(toUtf8(`${list}.${order}.${skip}`), "base64url")

/** The position in a cursor that this list could have given. */
export const fromCursor = (list: string, cursor: unknown): Position | undefined => {
  if (typeof cursor !== "string" || cursor.length > 128) return undefined
  const [, order, skip] = /\.(\d{1,16})\.(\d{1,12})$/.exec(new TextDecoder().decode(decodeBase64(cursor))) ?? []
  const position = { order: Number(order), skip: Number(skip) }
  return order !== undefined && toCursor(list, position) === cursor ? position : undefined
}
