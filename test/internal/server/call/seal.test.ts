import { expect, it } from "vitest"
import { Seal } from "../../../../src/internal/server/call/seal.ts"

const seal = new Seal([])

it("seals the same text differently each time, and opens each", () => {
  const sealed = [seal.close("v2", "雷", "binding"), seal.close("v2", "雷", "binding")]
  expect(sealed[0]).not.toBe(sealed[1])
  expect(sealed.map((each) => seal.open("v2", each, "binding"))).toEqual(["雷", "雷"])
})

it("opens nothing with any one character changed, added or cut off", () => {
  const sealed = seal.close("v2", "state", "binding")
  const altered = sealed.split("").flatMap((character, at) => {
    const [before, after] = [sealed.slice(0, at), sealed.slice(at + 1)]
    return [before + (character === "A" ? "B" : "A") + after, `${before} ${character}${after}`, before]
  })
  expect(altered.filter((each) => seal.open("v2", each, "binding") !== undefined)).toEqual([])
})
