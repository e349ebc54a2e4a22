import type { Outcome } from "../rounds.ts"
import type { GithubStart } from "../workloads/openapi.ts"
import { section, table, verdict, whole } from "./format.ts"

const targetMs = 3000
const targetMiB = 400

export const githubSection = (start: Outcome<GithubStart>) =>
  section(
    "GitHub's API",
    "`sluice-mcp openapi` on a document of 13 MB, over stdio. Times are medians, from the spawn.",
    start instanceof Error
      ? "**failed**"
      : table(
          ["Tools", "Serving, ms", "All listed, ms", "Peak RSS, MiB", "Target"],
          [
            [
              ...[start.tools, start.servingMs, start.listedMs, start.peakMiB].map(whole),
              verdict(`${targetMs} ms and ${targetMiB} MiB`, start.servingMs <= targetMs && start.peakMiB <= targetMiB)
            ]
          ]
        )
  )
