import { expect, it } from "vitest"
import { tokenIn } from "../../../src/internal/dispatch/contract.ts"

it.each([
  ["Bearer a.b-c==", "a.b-c=="],
  ["bearer  12|a:b! ", "12|a:b!"],
  ["Bearer a b", undefined],
  ["Bearer ", undefined],
  ["Basic a", undefined]
])("reads the header %j as the token %j", (authorization, token) => {
  expect(tokenIn({ authorization })).toBe(token)
})
