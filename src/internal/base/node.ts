/** The primitives on Node, and on the runtimes that have its modules. */
import { AsyncLocalStorage, AsyncResource } from "node:async_hooks"
import { Buffer } from "node:buffer"
import type * as NodeCrypto from "node:crypto"
import type { AsyncContext, Primitives } from "./primitives.ts"

const tagBytes = 16

/** Loaded on first use, so that a server which never asks starts without it. */
const nodeCrypto = (): typeof NodeCrypto => process.getBuiltinModule("node:crypto")

class RequestResource extends AsyncResource implements AsyncContext {
  keep(): void {}
  release(): void {}
  resume(work: () => void): void {
    work()
  }
}

/** A `FileHandle` takes longer to open, and `appendFile` does not tell how much it has written before it failed. */
const appendToFile = async (path: string, bytes: Uint8Array): Promise<void> => {
  const fs = process.getBuiltinModule("node:fs")
  const { promisify } = process.getBuiltinModule("node:util")
  const file = await promisify(fs.open)(path, "a", 0o600)
  try {
    const { bytesWritten } = await promisify(fs.write)(file, bytes)
    if (bytesWritten === bytes.length) return
    fs.ftruncateSync(file, fs.fstatSync(file).size - bytesWritten)
    throw new Error(`There is no room to write to ${path}`)
  } finally {
    fs.closeSync(file)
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
  appendToFile,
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
