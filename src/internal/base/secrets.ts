/** Hides secrets: those that are known, and those that the key which they stand under gives away. */

export const mask = "<redacted>"

/** Values that are known to be secret. */
export type Secrets = ReadonlyArray<string | undefined>

export const masked = (text: string, secrets: Secrets): string =>
  secrets.reduce<string>((shown, secret) => (secret ? shown.replaceAll(secret, mask) : shown), text)

const secretWords =
  /passw|pass.?(?:phrase|code)|pwd|secret|token|(?:api|access|private|signing|encryption|ssh).?key|credential|authorization|cookie|bearer|jwt|connection.?string|(?:^|[^a-z])(?:auth|pass|pin|otp|cv[cv]|dsn)(?:$|[^a-z])/i

/** Whether a key, or a text that has keys, has the name of a secret in it. */
export const namesSecret = (text: string): boolean => secretWords.test(text)

const isSecretParameter = (key: string): boolean => namesSecret(key) || /^(?:key|sig|.*signature)$/i.test(key)

/** Masks the credentials in a URL, and the values in a query whose keys look like those of secrets. `text` must be short. */
export const maskUrls = (text: string): string =>
  text.includes("=") || text.includes("://")
    ? text
        .replace(/(:\/\/[^\s/:@]*:)[^\s/]*@/g, `$1${mask}@`)
        // With no password, the name is often a token.
        .replace(/(https?:\/\/)[^\s/:@]+@/gi, `$1${mask}@`)
        .replace(/([?&#])([^\s=&#?]+)=[^\s&#]*/g, (pair, start: string, key: string) =>
          isSecretParameter(key) ? `${start}${key}=${mask}` : pair
        )
    : text
