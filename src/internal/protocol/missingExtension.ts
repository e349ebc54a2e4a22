import { MissingClientCapability } from "../../Errors.ts"

/** A request needs an extension that the client has not declared. */
export class MissingExtension extends MissingClientCapability {
  readonly extension: string

  constructor(extension: string) {
    // The public type lists what an ask can lack. No handler is ever given this error.
    super({ capability: `extensions.${extension}` as MissingClientCapability["capability"] })
    this.extension = extension
  }
}
