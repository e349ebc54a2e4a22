/** The protocol's revisions, and what each one brought. They are dates, so they compare as text. */

export const revisions = ["2026-07-28", "2025-11-25", "2025-06-18", "2025-03-26", "2024-11-05"] as const

/** A revision of the Model Context Protocol. */
export type Revision = (typeof revisions)[number]

export const newest: Revision = "2026-07-28"
/** The last revision that opens with `initialize`. */
export const newestHandshake: Revision = "2025-11-25"

export const isRevision = (value: unknown): value is Revision => revisions.includes(value as Revision)

/** Whether each request carries its own version and capabilities, in place of a handshake and a session. */
export const isStateless = (revision: unknown): boolean => revision === newest

const introduced = {
  audio: "2025-03-26",
  toolAnnotations: "2025-03-26",
  progressMessages: "2025-03-26",
  completionsCapability: "2025-03-26",
  titles: "2025-06-18",
  itemMeta: "2025-06-18",
  resourceLinks: "2025-06-18",
  structuredContent: "2025-06-18",
  forms: "2025-06-18",
  noBatches: "2025-06-18",
  icons: "2025-11-25",
  urlAsks: "2025-11-25",
  richForms: "2025-11-25",
  samplingTools: "2025-11-25",
  schemaMissAsResult: "2025-11-25",
  errorsWithoutId: "2025-11-25",
  emptyEvents: "2025-11-25",
  anyStructuredContent: "2026-07-28"
} as const satisfies Record<string, Revision>

export const has = (revision: Revision, feature: keyof typeof introduced): boolean => revision >= introduced[feature]

/** The revisions that something belongs to: those that open with a handshake, those that are stateless, or all. */
export type Era = "handshake" | "stateless" | "all"

export const isIn = (era: Era, revision: Revision): boolean =>
  era === "all" || (era === "stateless") === isStateless(revision)

/** The `_meta` keys that revision 2026-07-28 reserves. */
export const metaKeys = {
  version: "io.modelcontextprotocol/protocolVersion",
  capabilities: "io.modelcontextprotocol/clientCapabilities",
  client: "io.modelcontextprotocol/clientInfo",
  logLevel: "io.modelcontextprotocol/logLevel",
  server: "io.modelcontextprotocol/serverInfo",
  subscription: "io.modelcontextprotocol/subscriptionId"
} as const
