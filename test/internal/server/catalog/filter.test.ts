import { describe, expect, it } from "vitest"
import { filterOf, unmatched, unmatchedError } from "../../../../src/internal/server/catalog/filter.ts"

describe("a filter", () => {
  it.each([
    ["delete*", "DeletePets"],
    ["DELETE*", "delete_pets"],
    ["*_Write", "files_WRITE"],
    ["löschen", "LÖSCHEN"],
    ["ΟΔΟΣ*", "οδοσα"],
    ["file:///Secret/*", "file:///secret/a"]
  ])("excludes by %s the name %s", (pattern, name) => {
    expect(filterOf(undefined, [pattern]).allows(name)).toBe(false)
    expect(filterOf(undefined, [pattern]).allows("other")).toBe(true)
    expect(unmatched([pattern], ["other", name])).toEqual([])
  })

  it("minds the case of include, and of a host's own list", () => {
    expect(["read", "Read"].map(filterOf(["read"]).allows)).toEqual([true, false])
    expect(["write", "Write"].map(filterOf(undefined, [], ["write"]).allows)).toEqual([false, true])
  })
})

describe("the patterns that match nothing", () => {
  it("are given once each, as they were written", () => {
    const patterns = ["write,slow", "Write", "Wirte*", "", "write,slow"]
    expect(unmatched(patterns, ["write", "slow"])).toEqual(["write,slow", "Wirte*", ""])
  })

  it("are named in the error", () => {
    expect(unmatchedError("--exclude", ["wirte"]).message).toBe(
      '--exclude has "wirte", which matches nothing; correct or remove it'
    )
    expect(unmatchedError("exclude", ["a,b", "c"]).message).toBe(
      'exclude has "a,b", "c", which match nothing (a comma does not separate patterns); correct or remove them'
    )
  })
})
