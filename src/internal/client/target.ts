/** Where a server is. */
import type { ClientError } from "./errors.ts"
import type { Transport } from "./transport.ts"

/** A program that speaks MCP on its standard streams. It is started without a shell. */
export interface CommandTarget {
  /** The name or path of the program. */
  readonly command: string
  /** The program's arguments. */
  readonly args?: ReadonlyArray<string> | undefined
  /**
   * Environment variables for the program. It also gets the few that every program needs, such as `PATH` and `HOME`,
   * but no others.
   */
  readonly env?: Readonly<Record<string, string>> | undefined
  /** The program's working directory. */
  readonly cwd?: string | undefined
}

/** A server on Streamable HTTP or HTTP+SSE. */
export interface UrlTarget {
  /** The URL of the server's endpoint. */
  readonly url: string | URL
  /** Headers to send with every request. They are never sent to another origin. */
  readonly headers?: Readonly<Record<string, string>> | undefined
}

/** What the gateway uses of an `McpServer` or a `Server` of either official SDK. */
export interface SdkServer {
  /** Takes an implementation of the SDK's `Transport`. */
  connect(transport: never): PromiseLike<unknown>
}

/** A server of either official SDK, which runs in this process. */
export interface ServerTarget {
  /**
   * Gives a server that is not connected to anything. Where it makes a new one each time, each session and each known
   * caller gets its own.
   */
  readonly server: () => SdkServer | PromiseLike<SdkServer>
}

/** A server in another process, as a command line or a config file can name it. */
export type Address = CommandTarget | UrlTarget

export type Target = Address | ServerTarget

export interface SpawnOptions {
  readonly maxFrameBytes: number
  /** Takes each line that the program writes to stderr, cut to a bound but not escaped. It must not throw. */
  readonly onStderr?: ((line: string) => void) | undefined
}

/** Starts a program. Only a runtime with Node's modules has one of these. */
export type Spawn = (target: CommandTarget, options: SpawnOptions) => Transport<ClientError>
