import { describe, expect, it } from "vitest"
import { documentOf, refusalOf, serveApi } from "../../../support/documents.ts"
import { makeFolder } from "../../../support/folder.ts"
import { bin } from "../../../support/process.ts"
import { runToEnd } from "../../../support/programs.ts"
import { request } from "../../../support/wire.ts"

const pets = documentOf({
  "/pets": { get: { operationId: "pets.list" }, delete: { operationId: "DeletePets" } },
  "/jobs": { post: { operationId: "write" }, put: { operationId: "slow" } }
})

describe("exclude", () => {
  it.each([
    [{ exclude: ["delete*"] }, ["pets_list", "slow", "write"]],
    [{ exclude: ["PETS.LIST", "Write", "*PETS"] }, ["slow"]],
    [{ exclude: ["method:DELETE", "method:p*", "method:HEAD"] }, ["pets_list"]],
    [{ exclude: ["slow"], readOnly: true }, ["pets_list"]],
    [{ exclude: ["slow"], include: ["write"] }, ["write"]]
  ])("in %j leaves %j", async (options, expected) => {
    const { result } = await (await serveApi(pets, options)).ask(request(1, "tools/list"))
    expect(result.tools.map(({ name }) => name).toSorted()).toEqual(expected)
  })

  it.each(["remove*", "write,slow", "write slow", "/pets", "", "method:DELTE", "tag:admin"])(
    "fails the start for %j",
    async (pattern) => {
      expect(await refusalOf(pets, { exclude: ["slow", pattern] })).toContain(
        `OpenApi.tools.exclude has "${pattern}", which matches nothing`
      )
    }
  )

  it.each([[[]], [["-t", "http", "--address", "127.0.0.1:0"]]])("ends the command with %j", async (flags) => {
    const path = makeFolder().save("pets.json", JSON.stringify(pets))
    const args = [bin, "openapi", path, "--exclude", "write,slow", ...flags]
    expect(await runToEnd(args, [request(1, "tools/list")])).toEqual({
      code: 1,
      stdout: "",
      stderr: expect.stringMatching(/^sluice-mcp: --exclude has "write,slow", which matches nothing.*\n$/)
    })
  })
})
