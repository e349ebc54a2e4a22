/**
 * Seals the state that a call which asks leaves with its client. Format `v1` holds the answers of a call that is replayed, and
 * `v2` the id of one that is held. `state1` is for logins and accounts, and their cookies.
 *
 * A state is its format, a dot, and the base64url of a 16-byte salt, the ciphertext and a 16-byte tag. The cipher is
 * AES-256-GCM, with a key and nonce that HKDF-SHA256 derives from a configured key, the salt and the format, so a key never
 * wears out. The binding is the additional data.
 */
import { decodeBase64, decrypt, deriveKey, encodeBase64, encrypt, toUtf8 } from "../../base/platform.ts"

export type Format = "v1" | "v2" | "state1"

const saltBytes = 16

const randomBytes = (length: number): Uint8Array => crypto.getRandomValues(new Uint8Array(length))

const derive = (format: Format, key: Uint8Array, salt: Uint8Array): [key: Uint8Array, nonce: Uint8Array] => {
  const bytes = deriveKey(key, salt, `sluice-mcp requestState ${format}`, 44)
  return [bytes.subarray(0, 32), bytes.subarray(32)]
}

export class Seal {
  readonly #keys: Array<Uint8Array>

  /** With no keys, one is made up when it is first needed. */
  constructor(keys: ReadonlyArray<Uint8Array>) {
    this.#keys = [...keys]
  }

  /** Whether it opens what it would not seal, as it does while keys are rotated. */
  get hasOthers(): boolean {
    return this.#keys.length > 1
  }

  /** The same, with only the key that it seals with. */
  get first(): Seal {
    return new Seal(this.#keys.slice(0, 1))
  }

  close(format: Format, plaintext: string, binding: string): string {
    const salt = randomBytes(saltBytes)
    const key = (this.#keys[0] ??= randomBytes(32))
    const sealed = encrypt(...derive(format, key, salt), toUtf8(binding), toUtf8(plaintext))
    const bytes = new Uint8Array(saltBytes + sealed.length)
    bytes.set(salt)
    bytes.set(sealed, saltBytes)
    return `${format}.${encodeBase64(bytes, "base64url")}`
  }

  /** The plaintext, unless the state was altered, sealed for another binding, or sealed with an unknown key. */
  open(format: Format, sealed: string, binding: string): string | undefined {
    const prefix = `${format}.`
    const bytes = decodeBase64(sealed.slice(prefix.length))
    // Decoding skips stray characters, so altered text could give the same bytes.
    if (sealed !== prefix + encodeBase64(bytes, "base64url")) return undefined
    for (const key of this.#keys) {
      try {
        const plaintext = decrypt(
          ...derive(format, key, bytes.subarray(0, saltBytes)),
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
