/** Reads the files that people write settings in. */
import { readFileSync } from "node:fs"

/** Windows PowerShell and Notepad write UTF-16, with a byte order mark. The decoder drops the mark. */
const encodings: Readonly<Record<string, string>> = { fffe: "utf-16le", feff: "utf-16be" }

/** Throws an error that names where the bytes are from. */
export const decodeText = (bytes: Buffer, from: string): string => {
  try {
    return new TextDecoder(encodings[bytes.toString("hex", 0, 2)], { fatal: true }).decode(bytes)
  } catch {
    throw new Error(`${from} is not UTF-8; save it in that encoding`)
  }
}

export const unreadable = (path: string, error: unknown): Error => {
  const { code, message } = error as NodeJS.ErrnoException
  return new Error(code === "ENOENT" ? `${path} does not exist` : `${path} cannot be read: ${message}`)
}

const bytesOf = (path: string): Buffer => {
  try {
    return readFileSync(path)
  } catch (error) {
    throw unreadable(path, error)
  }
}

/** Throws an error that names the file. */
export const readText = (path: string): string => decodeText(bytesOf(path), path)
