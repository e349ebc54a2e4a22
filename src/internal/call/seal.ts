/**
 * Seals the state that a suspended call leaves with its client.
 *
 * Format 1 is `v1.` and the base64url of a 16-byte salt, the ciphertext and a 16-byte tag. The cipher is AES-256-GCM,
 * with a key and nonce that HKDF-SHA256 derives from a configured key and the salt, so a key never wears out. The
 * binding is the additional data.
 */
import { decodeBase64, decrypt, deriveKey, encodeBase64, encrypt, toUtf8 } from "../base/platform.ts"

const prefix = "v1."
const saltBytes = 16

const randomBytes = (length: number): Uint8Array => crypto.getRandomValues(new Uint8Array(length))

const derive = (key: Uint8Array, salt: Uint8Array): [key: Uint8Array, nonce: Uint8Array] => {
  const bytes = deriveKey(key, salt, "sluice-mcp requestState v1", 44)
  return [bytes.subarray(0, 32), bytes.subarray(32)]
}

export class Seal {
  readonly #keys: Array<Uint8Array>

  /** With no keys, one is made up when it is first needed. */
  constructor(keys: ReadonlyArray<Uint8Array>) {
    this.#keys = [...keys]
  }

  close(plaintext: string, binding: string): string {
    const salt = randomBytes(saltBytes)
    const sealed = encrypt(...derive((this.#keys[0] ??= randomBytes(32)), salt), toUtf8(binding), toUtf8(plaintext))
    const bytes = new Uint8Array(saltBytes + sealed.length)
    bytes.set(salt)
    bytes.set(sealed, saltBytes)
    return prefix + encodeBase64(bytes, "base64url")
  }

  /** The plaintext, unless the state was altered, sealed for another binding, or sealed with an unknown key. */
  open(sealed: string, binding: string): string | undefined {
    const bytes = decodeBase64(sealed.slice(prefix.length))
    // Decoding skips stray characters, so altered text could give the same bytes.
    if (sealed !== prefix + encodeBase64(bytes, "base64url")) return undefined
    for (const key of this.#keys) {
      try {
        const plaintext = decrypt(
          ...derive(key, bytes.subarray(0, saltBytes)),
          toUtf8(binding),
          bytes.subarray(saltBytes)
        )
        return new TextDecoder().decode(plaintext)
      } catch {
        continue
      }
    }
    return undefined
  }
}
