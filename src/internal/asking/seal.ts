/**
 * Seals the state that a suspended call leaves with its client.
 *
 * Format 1 is `v1.` and the base64url of a 16-byte salt, the ciphertext and a 16-byte tag. The cipher is AES-256-GCM,
 * with a key and nonce that HKDF-SHA256 derives from a configured key and the salt, so a key never wears out. The
 * binding is the additional data.
 */
import type * as NodeCrypto from "node:crypto"

const prefix = "v1."
const saltBytes = 16
const tagBytes = 16

/** Loaded on first use, so that a server which never asks starts without it. */
const nodeCrypto = (): typeof NodeCrypto => process.getBuiltinModule("node:crypto")

const derive = (key: Uint8Array, salt: Uint8Array): [key: Uint8Array, nonce: Uint8Array] => {
  const bytes = new Uint8Array(nodeCrypto().hkdfSync("sha256", key, salt, "sluice-mcp requestState v1", 44))
  return [bytes.subarray(0, 32), bytes.subarray(32)]
}

export const digest = (text: string): string => nodeCrypto().createHash("sha256").update(text).digest("base64url")

export class Seal {
  readonly #keys: Array<Uint8Array>

  /** With no keys, one is made up when it is first needed. */
  constructor(keys: ReadonlyArray<Uint8Array>) {
    this.#keys = [...keys]
  }

  close(plaintext: string, binding: string): string {
    const { createCipheriv, randomBytes } = nodeCrypto()
    const salt = randomBytes(saltBytes)
    const cipher = createCipheriv("aes-256-gcm", ...derive((this.#keys[0] ??= randomBytes(32)), salt))
    cipher.setAAD(Buffer.from(binding))
    return (
      prefix +
      Buffer.concat([salt, cipher.update(plaintext), cipher.final(), cipher.getAuthTag()]).toString("base64url")
    )
  }

  /** The plaintext, unless the state was altered, sealed for another binding, or sealed with an unknown key. */
  open(sealed: string, binding: string): string | undefined {
    const bytes = Buffer.from(sealed.slice(prefix.length), "base64url")
    // Decoding skips stray characters, so altered text could give the same bytes.
    if (sealed !== prefix + bytes.toString("base64url") || bytes.length < saltBytes + tagBytes) return undefined
    for (const key of this.#keys) {
      const decipher = nodeCrypto().createDecipheriv("aes-256-gcm", ...derive(key, bytes.subarray(0, saltBytes)))
      decipher.setAAD(Buffer.from(binding)).setAuthTag(bytes.subarray(-tagBytes))
      try {
        return Buffer.concat([decipher.update(bytes.subarray(saltBytes, -tagBytes)), decipher.final()]).toString()
      } catch {
        continue
      }
    }
    return undefined
  }
}
