/** `sluice-mcp openapi` on GitHub's API: the time from spawn to a whole list of tools, and the most memory until then. */
import { fileURLToPath } from "node:url"
import { start } from "../driver/child.ts"
import { exchange } from "../driver/link.ts"
import { watch } from "../driver/rss.ts"
import * as Stdio from "../driver/stdio.ts"
import { githubDocument } from "../github.ts"
import { median } from "../stats.ts"

export interface GithubStart {
  readonly servingMs: number
  readonly listedMs: number
  readonly peakMiB: number
  readonly tools: number
}

interface Page {
  readonly result: { readonly tools: ReadonlyArray<unknown>; readonly nextCursor?: string }
}

const script = fileURLToPath(new URL("../../../dist/bin.js", import.meta.url))

const startOnce = async (document: string): Promise<GithubStart> => {
  const spawned = performance.now()
  const child = start({ script }, ["openapi", document])
  const link = Stdio.connect(child)
  const list = async (cursor?: string): Promise<number> => {
    const request = { jsonrpc: "2.0", id: cursor ?? "first", method: "tools/list", params: { cursor } }
    const { result } = JSON.parse(String(await exchange(link, `${JSON.stringify(request)}\n`))) as Page
    return result.tools.length + (result.nextCursor === undefined ? 0 : await list(result.nextCursor))
  }
  try {
    const { peakMiB, result } = await watch(child, async () => {
      await Stdio.handshake(link)
      return { servingMs: performance.now() - spawned, tools: await list(), listedMs: performance.now() - spawned }
    })
    return { ...result, peakMiB }
  } finally {
    await child.stop()
  }
}

export const measureGithub = async (rounds: number): Promise<GithubStart> => {
  const document = githubDocument()
  const starts: Array<GithubStart> = []
  for (let round = 0; round < rounds; round++) starts.push(await startOnce(document))
  const middle = (field: keyof GithubStart) => median(starts.map((each) => each[field]))
  return {
    servingMs: middle("servingMs"),
    listedMs: middle("listedMs"),
    peakMiB: middle("peakMiB"),
    tools: middle("tools")
  }
}
