declare module "cloudflare:workers" {
  /** Keeps the request that is running open until the promise settles. */
  export const waitUntil: (promise: Promise<unknown>) => void
}
