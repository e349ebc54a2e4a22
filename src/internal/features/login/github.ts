/** GitHub as a provider. It has OAuth without OpenID, so its API says who the user is. */
import { arrayOrEmpty } from "../../base/arrays.ts"
import { objectOrEmpty } from "../../base/json.ts"
import type { ClientOptions } from "../../oauth/options.ts"
import type { Provider } from "./options.ts"

/** The options of `Auth.github`. */
export interface GitHubOptions extends ClientOptions {
  /** The URL of a GitHub Enterprise Server. The default is `https://github.com`. */
  readonly url?: string | undefined
}

export const githubProvider = ({ url = "https://github.com", scopes = [], ...client }: GitHubOptions): Provider => {
  const root = String(url).replace(/\/+$/, "")
  const api = /^https:\/\/(?:github|[\w-]+\.ghe)\.com$/.test(root) ? root.replace("//", "//api.") : `${root}/api/v3`
  return {
    ...client,
    authorizationUrl: `${root}/login/oauth/authorize`,
    tokenUrl: `${root}/login/oauth/access_token`,
    scopes: ["user:email", ...scopes],
    claims: async (get) => {
      const [user, emails] = await Promise.all([get(`${api}/user`), get(`${api}/user/emails?per_page=100`)])
      // A login can be changed, and then taken by somebody else. The id cannot.
      const { id, login, name } = objectOrEmpty(user)
      const verified = arrayOrEmpty(emails)
        .map(objectOrEmpty)
        .filter(({ verified }) => verified === true)
        .sort((a, b) => Number(b.primary === true) - Number(a.primary === true))
        .map(({ email }) => email)
      return {
        sub: id,
        login,
        name,
        email: verified[0],
        email_verified: verified.length > 0,
        verified_emails: verified
      }
    }
  }
}
