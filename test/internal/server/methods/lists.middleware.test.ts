import * as Effect from "effect/Effect"
import { describe, expect, test } from "vitest"
import { Call } from "../../../../src/Call.ts"
import { ToolError } from "../../../../src/Errors.ts"
import * as Resource from "../../../../src/Resource.ts"
import { eras, open } from "../../../support/peer.ts"

const notes = (list) => Resource.template("notes://{id}", { name: "notes", list, execute: () => "text" })
const one = [{ uri: "notes://1", name: "one" }]

describe.each(eras)("middleware wraps a template's list in %s", (revision) => {
  test("and can refuse it before it runs", async () => {
    const seen = []
    const middleware = () =>
      Effect.flatMap(
        Call,
        ({ method, name }) => (seen.push(method, name), Effect.fail(new ToolError({ message: "No" })))
      )
    for (const list of [() => (seen.push("ran"), one), Effect.sync(() => (seen.push("ran"), one))]) {
      const peer = await open(revision, { items: [notes(list)], middleware })
      expect((await peer.request("resources/list")).error.message).toBe("No")
      expect(seen.splice(0)).toEqual(["resources/list", "notes://{id}"])
    }
  })

  test("and can run it twice, or give an outcome that it has kept", async () => {
    let kept
    const middleware = (run) =>
      kept ? Effect.succeed(kept) : Effect.map(Effect.andThen(run, run), (last) => (kept = last))
    const peer = await open(revision, { items: [notes(() => one)], middleware })
    for (let turn = 0; turn < 2; turn++) expect((await peer.request("resources/list")).result.resources).toEqual(one)
  })
})
