import { expect, it } from "vitest"
import * as App from "../../../../src/App.ts"
import { serve, tool } from "../../../support/tools.ts"

const page = App.make("ui://notes/page", { name: "Notes", html: "<!doctype html>" })
const items = [
  tool("note"),
  tool("show_note", { app: page }),
  tool("save_note", { app: { page, visibility: ["app"] } })
]
const capabilities = { extensions: { "io.modelcontextprotocol/ui": { mimeTypes: ["text/html;profile=mcp-app"] } } }

it.each(["2025-11-25", "2026-07-28"])(
  "lists the tools of apps, and keeps a page's own from the model in %s",
  async (revision) => {
    const peer = await serve({ items, toolSearch: true }, { revision, capabilities })
    const { result } = await peer.call("search_tools", { query: "note" })
    expect.soft(JSON.parse(result.content[0].text).tools.map(({ name }) => name)).toEqual(["note"])
    expect.soft((await peer.call("call_tool", { name: "save_note" })).error?.message).toBe('Unknown tool: "save_note"')
    expect
      .soft((await peer.list()).map(({ name }) => name).sort())
      .toEqual(["call_tool", "save_note", "search_tools", "show_note"])
    expect((await peer.call("save_note")).result.content[0].text).toBe("ok")
    const plain = await serve({ items, toolSearch: true }, { revision })
    expect((await plain.list()).map(({ name }) => name)).not.toContain("save_note")
  }
)
