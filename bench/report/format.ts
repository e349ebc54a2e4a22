export const whole = (value: number) => Math.round(value).toLocaleString("en-US")

export const percent = (share: number) => `${Math.round(share * 100)}%`

export const times = (ratio: number) => `${ratio.toFixed(ratio < 10 ? 2 : 1)}×`

export const milliseconds = (ms: number) => ms.toFixed(ms < 1 ? 3 : ms < 10 ? 2 : 1)

export const verdict = (target: string, met: boolean) => `${target}: ${met ? "met" : "**missed**"}`

/** A Markdown table, padded to read well in a terminal too. A short row is filled with empty cells. */
export const table = (header: ReadonlyArray<string>, rows: ReadonlyArray<ReadonlyArray<string>>) => {
  const columns = header.map((title, index) => {
    const cells = rows.map((row) => row[index] ?? "")
    return {
      width: Math.max(4, title.length, ...cells.map((cell) => cell.length)),
      numeric: cells.some((cell) => /^-?[\d,.]+[%×]?$/.test(cell))
    }
  })
  const line = (cells: ReadonlyArray<string>) => {
    const padded = columns.map(({ width, numeric }, at) => (cells[at] ?? "")[numeric ? "padStart" : "padEnd"](width))
    return `| ${padded.join(" | ")} |`
  }
  const rule = columns.map(({ width, numeric }) => (numeric ? ":" : "").padStart(width, "-"))
  return [header, rule, ...rows].map(line).join("\n")
}

export const section = (title: string, ...blocks: ReadonlyArray<string | false | undefined>) =>
  `${[`## ${title}`, ...blocks.filter(Boolean)].join("\n\n")}\n`
