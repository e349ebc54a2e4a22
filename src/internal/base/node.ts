/** The primitives on Node, and on the runtimes that have its modules. */
import { AsyncLocalStorage, AsyncResource } from "node:async_hooks"
import { Buffer } from "node:buffer"
import type * as NodeCrypto from "node:crypto"
import type { Stats } from "node:fs"
import type { AsyncContext, Primitives } from "./primitives.ts"

const tagBytes = 16
const lineFeed = Uint8Array.of(10)

/** Loaded on first use, so that a server which never asks starts without it. */
const nodeCrypto = (): typeof NodeCrypto => process.getBuiltinModule("node:crypto")

class RequestResource extends AsyncResource implements AsyncContext {
  keep(): void {}
  release(): void {}
  resume(work: () => void): void {
    work()
  }
}

/** A file that ends inside a line for this long is not being written. Linux holds a writer back for up to 200 ms at a time. */
const tornAfterMillis = 250

/** Whether a file of this size was cut inside a line. While another process is writing, it only seems so. */
const isTorn = async (path: string, { ino, size }: Stats): Promise<boolean> => {
  // The file may have been moved away, or allow only writing.
  const file = await process
    .getBuiltinModule("node:fs/promises")
    .open(path, "r")
    .catch(() => undefined)
  if (file === undefined) return false
  try {
    const { bytesRead, buffer } = await file.read(Buffer.alloc(1), 0, 1, size - 1)
    if (bytesRead === 0 || buffer[0] === lineFeed[0]) return false
    for (let waited = 0; ; waited += 10) {
      const now = await file.stat()
      if (now.ino !== ino || now.size !== size) return false
      if (waited >= tornAfterMillis) return true
      await new Promise((resolve) => setTimeout(resolve, 10))
    }
  } finally {
    await file.close()
  }
}

/** A `FileHandle` takes longer to open, and `appendFile` does not tell how much it has written before it failed. */
const appenderTo = (path: string): ((lines: Uint8Array) => Promise<void>) => {
  const fs = process.getBuiltinModule("node:fs")
  const { promisify } = process.getBuiltinModule("node:util")
  const [open, write] = [promisify(fs.open), promisify(fs.write)]
  /** The file as the last write has left it, unless another process wrote too. */
  let left: Pick<Stats, "ino" | "size"> | undefined
  return async (lines) => {
    const file = await open(path, "a", 0o600)
    try {
      if (lines.length === 0) return
      const before = fs.fstatSync(file)
      const isWhole = !before.isFile() || before.size === 0 || (before.ino === left?.ino && before.size === left.size)
      const bytes = isWhole || !(await isTorn(path, before)) ? lines : Buffer.concat([lineFeed, lines])
      const { bytesWritten } = await write(file, bytes)
      const size = before.size + bytesWritten
      left = bytesWritten === bytes.length ? { ino: before.ino, size } : undefined
      if (left !== undefined) return
      // With any other size, the end of the file may be another process's lines.
      if (fs.fstatSync(file).size === size) fs.ftruncateSync(file, before.size)
      throw new Error(`There is no room to write to ${path}`)
    } finally {
      fs.closeSync(file)
    }
  }
}

export const primitives: Primitives = {
  // With no constraint, `constrainedMemory` gives 0, undefined or 2 ** 64, depending on the version.
  // Deno would ask its user for a permission.
  heapLimit: () =>
    Math.min(
      process.getBuiltinModule("node:v8").getHeapStatistics().heap_size_limit,
      (process.versions.deno === undefined && process.constrainedMemory?.()) || Infinity
    ),
  byteLength: (text) => Buffer.byteLength(text),
  // Small buffers come from a pool, which is several times as fast.
  allocate: (length) => Buffer.allocUnsafe(length),
  toUtf8: (text) => Buffer.from(text),
  detach: (text) => Buffer.from(text).toString(),
  encodeBase64: ({ buffer, byteOffset, byteLength }, alphabet = "base64") =>
    Buffer.from(buffer, byteOffset, byteLength).toString(alphabet),
  decodeBase64: (text) => Buffer.from(text, "base64"),
  captureContext: () => new RequestResource("McpRequest"),
  makeAsyncStorage: () => new AsyncLocalStorage(),
  appenderTo,
  nextTurn: (callback) => void setImmediate(callback),
  holdRequest: undefined,
  later: (callback, millis) => setTimeout(callback, millis),
  cancelLater: (timer) => clearTimeout(timer),
  // Deno's timers are numbers.
  inBackground: (timer) => (timer.unref?.(), timer),
  digest: (text) => nodeCrypto().createHash("sha256").update(text).digest("base64url"),
  deriveKey: (key, salt, info, length) => new Uint8Array(nodeCrypto().hkdfSync("sha256", key, salt, info, length)),
  encrypt: (key, nonce, additional, plaintext) => {
    const cipher = nodeCrypto().createCipheriv("aes-256-gcm", key, nonce).setAAD(additional)
    return Buffer.concat([cipher.update(plaintext), cipher.final(), cipher.getAuthTag()])
  },
  decrypt: (key, nonce, additional, sealed) => {
    const decipher = nodeCrypto().createDecipheriv("aes-256-gcm", key, nonce, { authTagLength: tagBytes })
    decipher.setAAD(additional).setAuthTag(sealed.subarray(-tagBytes))
    return Buffer.concat([decipher.update(sealed.subarray(0, -tagBytes)), decipher.final()])
  }
}
