import { expect, test } from "vitest"
import { TransientMap, TransientSet } from "../../../src/internal/base/transient.ts"

test("a set keeps its order of arrival, whichever member leaves", () => {
  const set = new TransientSet()
  for (const member of "abcde") set.add(member)
  const before = set.values()
  expect(["a", "c", "e", "c"].map((member) => set.delete(member))).toEqual([true, true, true, false])
  set.add("a")
  expect([set.size, set.values(), before.join("")]).toEqual([3, ["b", "d", "a"], "abcde"])
})

test("a map forgets a deleted key, and takes it again", () => {
  const map = new TransientMap()
  map.add("a", 1)
  map.add("b", 2)
  map.delete("a")
  map.delete("unknown")
  expect([map.size, map.has("a"), map.get("a"), map.get("b")]).toEqual([1, false, undefined, 2])
  map.add("a", 3)
  expect([[...map.keys()], map.values()]).toEqual([
    ["b", "a"],
    [2, 3]
  ])
})
