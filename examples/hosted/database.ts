/** The application's tables, and a transaction that the queries of one call share. */
import { AsyncLocalStorage } from "node:async_hooks"
import pg from "pg"

const tables = `
  SELECT pg_advisory_xact_lock(hashtext('notes tables'));
  CREATE TABLE IF NOT EXISTS members (
    tenant text, name text, role text NOT NULL, key_hash text NOT NULL UNIQUE, PRIMARY KEY (tenant, name)
  );
  CREATE TABLE IF NOT EXISTS notes (tenant text, title text, body text NOT NULL, PRIMARY KEY (tenant, title));
  CREATE TABLE IF NOT EXISTS audit (
    position bigserial PRIMARY KEY, time timestamptz NOT NULL, call_id uuid NOT NULL, tenant text, member text,
    method text NOT NULL, name text NOT NULL, arguments jsonb, outcome text NOT NULL, ms bigint NOT NULL,
    UNIQUE (call_id, time, outcome)
  );
  CREATE INDEX IF NOT EXISTS audit_of_tenant ON audit (tenant, position)`

export class Database {
  readonly #pool: pg.Pool
  readonly #transaction = new AsyncLocalStorage<pg.PoolClient>()

  private constructor(pool: pg.Pool) {
    this.#pool = pool
  }

  static async open(url: string): Promise<Database> {
    const pool = new pg.Pool({ connectionString: url, connectionTimeoutMillis: 10_000 })
    // Without listeners, a connection that the database drops would end the process.
    pool.on("error", (error) => console.error(`A connection to the database was lost: ${error.message}`))
    pool.on("connect", (client) => client.on("error", () => {}))
    await pool.query(tables)
    return new Database(pool)
  }

  /** Runs in the current transaction, if there is one. */
  async query<Row extends pg.QueryResultRow>(text: string, ...values: Array<unknown>): Promise<Array<Row>> {
    return (await (this.#transaction.getStore() ?? this.#pool).query<Row>(text, values)).rows
  }

  /** Commits if `work` succeeds, and rolls back if it throws. */
  async transaction<A>(work: () => Promise<A>): Promise<A> {
    const client = await this.#pool.connect()
    try {
      await client.query("BEGIN")
      const result = await this.#transaction.run(client, work)
      await client.query("COMMIT")
      return result
    } catch (error) {
      await client.query("ROLLBACK").catch(() => {})
      throw error
    } finally {
      client.release()
    }
  }

  close(): Promise<void> {
    return this.#pool.end()
  }
}
