/** Adds up the sizes of the files in a folder. It follows no link, and names nothing outside the root. */
import { lstat, opendir, realpath } from "node:fs/promises"
import * as Path from "node:path"
import * as Schema from "effect/Schema"
import { ToolError } from "sluice-mcp/Errors"

const maxRows = 8
/** A walk stops after this many files and folders, and says so. */
const maxVisits = 100_000

const totals = { bytes: Schema.Int, files: Schema.Int }
const Row = Schema.Struct({ name: Schema.String, kind: Schema.Literals(["folder", "file", "rest"]), ...totals })

export const Usage = Schema.Struct({
  /** The name of the root, and the folders from there down. */
  trail: Schema.Array(Schema.String),
  ...totals,
  /** Largest first. */
  rows: Schema.Array(Row),
  complete: Schema.Boolean
})

type Row = typeof Row.Type
type Usage = typeof Usage.Type

const sum = (rows: ReadonlyArray<Row>) => ({
  bytes: rows.reduce((total, { bytes }) => total + bytes, 0),
  files: rows.reduce((total, { files }) => total + files, 0)
})

/** The names from the root to a folder. One refusal serves for all cases, so that it tells nothing of what is outside. */
const locate = async (root: string, path: string): Promise<Array<string>> => {
  try {
    const real = await realpath(Path.resolve(root, path))
    const relative = Path.relative(root, real)
    const names = relative.split(Path.sep).filter(Boolean)
    if (names[0] !== ".." && !Path.isAbsolute(relative) && (await lstat(real)).isDirectory()) return names
  } catch {
    // The system's error would say where the root is.
  }
  throw new ToolError({ message: `${JSON.stringify(path.slice(0, 256))} is not a folder in the project` })
}

export const measure = async (directory: string, path: string, signal: AbortSignal): Promise<Usage> => {
  const root = await realpath(directory)
  const names = await locate(root, path)
  let visits = 0
  let complete = true
  const skip = (): undefined => void (complete = false)

  const rowsIn = async (folder: string): Promise<Array<Row>> => {
    const rows: Array<Row> = []
    for await (const entry of (await opendir(folder).catch(skip)) ?? []) {
      signal.throwIfAborted()
      if (++visits > maxVisits) return skip() ?? rows
      const { name } = entry
      if (entry.isDirectory()) rows.push({ name, kind: "folder", ...sum(await rowsIn(Path.join(folder, name))) })
      else if (entry.isFile()) {
        const stats = await lstat(Path.join(folder, name)).catch(skip)
        if (stats) rows.push({ name, kind: "file", bytes: stats.size, files: 1 })
      }
    }
    return rows
  }

  const rows = (await rowsIn(Path.join(root, ...names))).sort((a, b) => b.bytes - a.bytes)
  if (rows.length > maxRows) {
    const rest = rows.splice(maxRows - 1)
    rows.push({ name: `${rest.length} more`, kind: "rest", ...sum(rest) })
  }
  return { trail: [Path.basename(root) || "/", ...names], ...sum(rows), rows, complete }
}

export const formatBytes = (bytes: number): string => {
  const power = Math.min(4, Math.floor(Math.log10(Math.max(1, bytes)) / 3))
  return `${(bytes / 1000 ** power).toFixed(power === 0 ? 0 : 1)} ${["B", "kB", "MB", "GB", "TB"][power]}`
}

export const asText = ({ trail, bytes, files, rows, complete }: Usage): string =>
  [
    `${trail.join("/")} holds ${complete ? "" : "at least "}${formatBytes(bytes)} in ${files} file${files === 1 ? "" : "s"}.`,
    ...rows.map((row) => {
      const name = row.kind === "rest" ? row.name : JSON.stringify(row.name + (row.kind === "folder" ? "/" : ""))
      return `- ${name}: ${formatBytes(row.bytes)} (${Math.round((100 * row.bytes) / (bytes || 1))}%)`
    })
  ].join("\n")
