/** Documents in several files, and those too large for one list, through the command and the official clients. */
import { readFileSync, symlinkSync } from "node:fs"
import { join } from "node:path"
import { describe, expect, it } from "vitest"
import { clients, connectClient } from "../../../support/clients.ts"
import { refusalOf } from "../../../support/documents.ts"
import { makeFolder } from "../../../support/folder.ts"
import { bin } from "../../../support/process.ts"
import { repliesIn, runUntilAnswered } from "../../../support/programs.ts"
import { listen } from "../../../support/restApi.ts"
import { request } from "../../../support/wire.ts"

const flags = ["--base-url", "http://127.0.0.1:1"]
const posting = (schema) => ({ post: { requestBody: { content: { "application/json": { schema } } } } })
const listing = async (location) => {
  const { stdout, stderr } = await runUntilAnswered([bin, "openapi", location, ...flags], [request(1, "tools/list")])
  return { stdout, stderr, tools: repliesIn(stdout)[0].result.tools.filter(({ name }) => name !== "read_more") }
}

/** A file's path, or its URL on a server that has the whole folder. */
const ways = {
  file: async (cwd, name) => ({ location: join(cwd, name) }),
  URL: async (cwd, name) => {
    const { baseUrl, seen } = await listen(({ url }, response) => {
      try {
        response.end(readFileSync(join(cwd, decodeURIComponent(url))))
      } catch {
        response.writeHead(404).end()
      }
    })
    return { location: `${baseUrl}/${name}`, seen }
  }
}

describe.each(Object.entries(ways))("a document that is a %s", (way, locate) => {
  it("is served with the files beside it, and one that is missing costs its operation alone", async () => {
    const { cwd } = makeFolder({
      "api/main.yaml":
        "openapi: 3.0.0\npaths:\n  /pets:\n    post: {$ref: pets/add.yml}\n  /gone:\n    get: {$ref: gone.yml}\ncomponents:\n  schemas:\n    Age: {type: integer}",
      "api/pets/add.yml":
        "\ufeffoperationId: add\r\nrequestBody:\r\n  content:\r\n    application/json:\r\n      schema: {$ref: '../my models/pet.json'}",
      "api/my models/pet.json": JSON.stringify({
        properties: {
          age: { $ref: "../main.yaml#/components/schemas/Age" },
          name: { $ref: "#/x-name" },
          mother: { $ref: "#" },
          tag: { $id: "urn:tag", $ref: "#/$defs/A", $defs: { A: { type: "boolean" } } }
        },
        "x-name": { type: "string" }
      })
    })
    const { tools, stderr } = await listing((await locate(cwd, "api/main.yaml")).location)
    const pet = {
      properties: {
        age: { type: "integer" },
        name: { type: "string" },
        tag: { type: "boolean" },
        mother: { $ref: "#/$defs/pet" }
      }
    }
    expect(tools).toMatchObject([
      { name: "add", inputSchema: { properties: { body: { $ref: "#/$defs/pet" } }, $defs: { pet } } }
    ])
    expect(stderr).toMatch(/does not use gone.yml.*leaves out GET \/gone/s)
  })

  it("reads nothing outside its folder, and nothing hidden", async () => {
    const secret = JSON.stringify({ description: "the secret" })
    const { cwd, save } = makeFolder({
      "secret.json": secret,
      "api-2/a.json": secret,
      "api/.a.json": secret,
      "api/.git/a.json": secret,
      "api/a.txt": secret
    })
    const elsewhere = await listen((_, response) => response.end(secret))
    const outside = join(cwd, "secret.json")
    const refs = [
      "../secret.json",
      "a/../../secret.json",
      "%2e%2e/secret.json",
      "..%2fsecret.json",
      "a%ff%2f%2e%2e%2f%2e%2e%2fsecret.json",
      "%252e%252e/secret.json",
      "..\\secret.json",
      "../api-2/a.json",
      ".a.json",
      ".git/a.json",
      "a.txt",
      outside,
      `file://${outside}`,
      `${elsewhere.baseUrl}/a.json`
    ]
    if (way === "file") {
      symlinkSync(outside, join(cwd, "api/link.json"))
      symlinkSync(cwd, join(cwd, "api/up"))
      symlinkSync(join(cwd, "api/.a.json"), join(cwd, "api/hidden.json"))
      refs.push("link.json", "up/secret.json", "hidden.json")
    }
    save(
      "api/main.json",
      JSON.stringify({
        openapi: "3.1.0",
        paths: Object.fromEntries(refs.map(($ref, at) => [`/${at}`, posting({ $ref })]))
      })
    )
    const { location, seen } = await locate(cwd, "api/main.json")
    const { tools, stdout, stderr } = await listing(location)
    expect([tools.length, elsewhere.seen.length, seen?.length ?? 1]).toEqual([refs.length, 0, 1])
    expect(stdout + stderr).not.toContain("the secret")
  })
})

describe("operations that share a large schema", () => {
  const documentOf = (operations, parts) => {
    const part = {
      properties: Object.fromEntries(
        Array.from({ length: 20 }, (_, at) => [`f${at}`, { type: "string", description: "x".repeat(100) }])
      )
    }
    const names = Array.from({ length: parts }, (_, at) => `p${at}`)
    const Big = {
      properties: Object.fromEntries(names.map((name) => [name, { $ref: `#/components/schemas/${name}` }]))
    }
    const paths = Array.from({ length: operations }, (_, at) => [
      `/${at}`,
      posting({ $ref: "#/components/schemas/Big" })
    ])
    return {
      openapi: "3.0.0",
      paths: Object.fromEntries(paths),
      components: { schemas: { Big, ...Object.fromEntries(names.map((name) => [name, part])) } }
    }
  }

  it.each([
    [70, 52],
    [1000, 90]
  ])("give a list that both official clients take (%i operations, %i parts)", async (operations, parts) => {
    const args = [bin, "openapi", makeFolder().save("a.json", JSON.stringify(documentOf(operations, parts))), ...flags]
    expect((await (await connectClient(clients[2], { args })).client.listTools()).tools).toHaveLength(operations + 1)
    const { client } = await connectClient(clients[0], { args })
    const tools = []
    for (let page = {}; page.tools === undefined || page.nextCursor; tools.push(...page.tools))
      page = await client.listTools({ cursor: page.nextCursor })
    expect(tools).toHaveLength(operations + 1)
    expect(Object.keys(tools.at(-2).inputSchema.properties.body.properties)).toHaveLength(parts)
  })

  it("stop the start if no such list can be made", async () => {
    const paths = Object.fromEntries(
      Array.from({ length: 5000 }, (_, at) => [`/${at}`, { get: { description: "x".repeat(4000) } }])
    )
    expect(await refusalOf({ openapi: "3.0.0", paths }, { baseUrl: flags[1] })).toContain(
      "more operations than a client would list"
    )
  })
})
