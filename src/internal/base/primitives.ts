/** What the core needs of a JavaScript runtime, where Node has a faster way than the web's standard APIs, or the only one. */

/** The async context of one moment, in which `AsyncLocalStorage` carries such things as a tenant or a trace. */
export interface AsyncContext {
  runInAsyncScope<A>(work: () => A): A
  /** Where work belongs to a request, as on workerd, this keeps that request open until `release`. Elsewhere it does nothing. */
  keep(): void
  release(): void
  /** Runs work that another request has woken: at once, or in the request that is kept. */
  resume(work: () => void): void
}

/** The part of Node's `AsyncLocalStorage` that the core uses. */
export interface AsyncStorage<Value> {
  run<A>(value: Value, work: () => A): A
  getStore(): Value | undefined
}

/**
 * Keeps a request of workerd open. There a timer or a `fetch` belongs to the request that is running when it starts, and
 * never fires once that request is over. So work that one request wakes must go back to its own.
 */
export interface Hold {
  /** Runs `work` soon, in the request that is held, whichever one asks. It must not be called after `release`. */
  readonly enter: (work: () => void) => void
  readonly release: () => void
}

export interface Primitives {
  /** The most memory that the heap can take: its own limit, or what the process is allowed if that is less. */
  readonly heapLimit: () => number
  /** The length of a text in UTF-8. */
  readonly byteLength: (text: string) => number
  /** Room for bytes, which may hold anything until it is written. */
  readonly allocate: (length: number) => Uint8Array
  readonly toUtf8: (text: string) => Uint8Array
  /** A copy that keeps nothing else alive: a slice holds on to the whole of the string that it was cut from. */
  readonly detach: (text: string) => string
  readonly encodeBase64: (bytes: Uint8Array, alphabet?: "base64" | "base64url") => string
  /** Takes either alphabet, and skips any other character. To be strict, encode the result and compare. */
  readonly decodeBase64: (text: string) => Uint8Array
  readonly captureContext: () => AsyncContext
  /** Gives nothing on a runtime that cannot carry a value through async code. */
  readonly makeAsyncStorage: <Value>() => AsyncStorage<Value> | undefined
  /**
   * Makes a function that adds lines to a file, all or none, in one write that begins on a line of its own. The file is opened each
   * time, so one that has been moved away is made anew, for its owner alone. Absent on a runtime without files.
   */
  readonly appenderTo: ((path: string) => (lines: Uint8Array) => Promise<void>) | undefined
  /** Calls back once the event loop has had a turn for I/O. */
  readonly nextTurn: (callback: () => void) => void
  /** Holds the request that is running. Absent where work does not belong to a request. */
  readonly holdRequest: (() => Hold) | undefined
  /** A timer that fires even if the request that set it is over by then. On workerd it keeps that request open. */
  readonly later: (callback: () => void, millis: number) => ReturnType<typeof setTimeout>
  /** Cancels a timer of `later`. Unlike `clearTimeout`, it works from any request, and lets the timer's own request end. */
  readonly cancelLater: (timer: ReturnType<typeof setTimeout> | undefined) => void
  /** Lets the process end while this timer is set. */
  readonly inBackground: <Timer extends ReturnType<typeof setTimeout>>(timer: Timer) => Timer
  /** The SHA-256 of a text, in base64url. */
  readonly digest: (text: string) => string
  /** HKDF with SHA-256. */
  readonly deriveKey: (key: Uint8Array, salt: Uint8Array, info: string, length: number) => Uint8Array
  /** AES-256-GCM. The 16-byte tag follows the ciphertext. */
  readonly encrypt: (key: Uint8Array, nonce: Uint8Array, additional: Uint8Array, plaintext: Uint8Array) => Uint8Array
  /** Throws if the tag does not fit. */
  readonly decrypt: (key: Uint8Array, nonce: Uint8Array, additional: Uint8Array, sealed: Uint8Array) => Uint8Array
}
