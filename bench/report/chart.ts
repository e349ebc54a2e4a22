/** A bar chart as SVG. It has no background, and only mid tones, so that it reads on light and dark pages alike. */
import { ours } from "../contenders.ts"
import type { Comparison } from "../workloads/throughput.ts"
import { whole } from "./format.ts"
import { ratesOf } from "./throughput.ts"

const colors = { text: "#767d86", ours: "#2f81f7", peer: "#8c959f" }
const width = 720
const barsLeft = 140
const longestBar = 500
const rowHeight = 22
const panelGap = 18

const text = (x: number, y: number, content: string, attributes = "") =>
  `<text x="${x}" y="${y + 15}"${attributes}>${content}</text>`

/** The servers of one workload, fastest first. The bare loop is left out: it is no MCP server. */
const barsOf = (comparison: Comparison) =>
  ratesOf(comparison)
    .filter(({ contender }) => contender.role !== "ceiling")
    .sort((a, b) => b.rate - a.rate)

export const chart = (comparisons: ReadonlyArray<Comparison>) => {
  const shapes: Array<string> = []
  let y = 4
  for (const comparison of comparisons) {
    const bars = barsOf(comparison)
    const most = Math.max(...bars.map(({ rate }) => rate))
    shapes.push(text(4, y, comparison.workload.title, ` font-size="14" font-weight="600"`))
    y += rowHeight + 2
    for (const { contender, rate } of bars) {
      const length = Math.max(1, Math.round((rate / most) * longestBar))
      const fill = contender === ours ? colors.ours : colors.peer
      const emphasis = contender === ours ? ` fill="${fill}" font-weight="600"` : ""
      shapes.push(
        text(barsLeft - 8, y, contender.label, ` text-anchor="end"${emphasis}`),
        `<rect x="${barsLeft}" y="${y + 3}" width="${length}" height="16" rx="2" fill="${fill}"/>`,
        text(barsLeft + length + 8, y, whole(rate), emphasis)
      )
      y += rowHeight
    }
    y += panelGap
  }
  shapes.push(text(4, y, "Calls a second; longer is better. Each workload has its own scale."))
  const height = y + rowHeight
  const size = `width="${width}" height="${height}" viewBox="0 0 ${width} ${height}"`
  const style = `font-family="system-ui, sans-serif" font-size="13" fill="${colors.text}"`
  return [
    `<svg xmlns="http://www.w3.org/2000/svg" role="img" ${size} ${style}>`,
    `<title>Calls a second of ${ours.label} and its peers</title>`,
    ...shapes,
    "</svg>\n"
  ].join("\n")
}
