/** The official Python client. `MCP_PYTHON` names a Python that has the `mcp` package; without it, these tests are skipped. */
import { execFile } from "node:child_process"
import { promisify } from "node:util"
import { expect, it } from "vitest"
import { fromRoot, startHttp } from "../support/process.ts"
import { fixture } from "../support/programs.ts"

const python = process.env.MCP_PYTHON
const server = fixture("texts")
const targets = {
  stdio: async () => [process.execPath, server],
  http: async () => [`${(await startHttp([server])).root}/mcp`],
  sse: async () => [`${(await startHttp([server])).root}/sse`]
}

it.skipIf(!python).each(Object.keys(targets))(
  "survives an oversized call and half an emoji on %s",
  async (transport) => {
    const args = [fromRoot("test/fixtures/client.py"), transport, ...(await targets[transport]())]
    const { stdout } = await promisify(execFile)(python, args, { timeout: 50_000 })
    expect(JSON.parse(stdout)).toEqual({
      oversized: { code: -32600, message: "The message exceeds maxMessageBytes (266240)" },
      deep: { code: -32600, message: "The message exceeds maxDepth (128)" },
      description: "tea \ufffd",
      structured: { text: "tea \ufffd" },
      refusal: "tea \ufffd",
      resource: "tea \ufffd",
      afterwards: "still here 🍵"
    })
  }
)
