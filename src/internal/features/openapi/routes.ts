/** The operations that a document has, and the names of their tools. */
import { arrayOrEmpty } from "../../base/arrays.ts"
import { withSuffix } from "../../base/names.ts"
import { maxOperations } from "./bounds.ts"
import { Excess, Fault, followed, type Located } from "./place.ts"

export const methods: ReadonlySet<string> = new Set("get put post patch delete head options trace query".split(" "))

export interface Route {
  /** In upper case. */
  readonly method: string
  readonly path: string
  readonly id: string | undefined
  readonly tags: ReadonlyArray<string>
  readonly item: Located
  /** The path as it is written, which may have parameters beside its `$ref`. */
  readonly given: Located
  readonly operation: Located
}

/** `onFault` hears of each path that cannot be read. */
export const routesOf = (root: Located, onFault: (path: string, fault: Fault) => void): Array<Route> => {
  const routes: Array<Route> = []
  for (const given of root.at("paths").children("object")) {
    const path = given.key
    if (path.startsWith("x-")) continue
    try {
      const item = given.resolved().expect("object")
      const usual = [...methods].map((method) => (given.fields[method] === undefined ? item : given).at(method))
      for (const operation of [...usual, ...item.at("additionalOperations").children("object")]) {
        if (operation.value === undefined) continue
        const own = followed(operation)
        const [id, tags] = [own.at("operationId").text, arrayOrEmpty(own.fields.tags).map(String)]
        routes.push({ method: operation.key.toUpperCase(), path, id, tags, item, given, operation })
      }
    } catch (error) {
      if (!(error instanceof Fault)) throw error
      onFault(path, error)
    }
    if (routes.length > maxOperations) throw new Excess(`has over ${maxOperations} operations`)
  }
  return routes
}

const maxNameLength = 64

/** An id in another script would be nothing but underscores. */
const isSpellable = (id: string): boolean => /[a-z\d]/i.test(id) && !/\P{ASCII}{2}/u.test(id)

const plainName = ({ id, method, path }: Route): string =>
  id !== undefined && isSpellable(id)
    ? id.replace(/[^\w-]/gu, "_")
    : [method.toLowerCase(), ...(path.match(/[\w-]+/g) ?? [])].join("_")

/** A name that is shared or too long gets a suffix from its method and path, so the order of a document changes none. */
export const namerFor = (routes: ReadonlyArray<Route>): ((route: Route) => string) => {
  const uses = new Map<string, number>()
  for (const name of routes.map(plainName)) uses.set(name, (uses.get(name) ?? 0) + 1)
  return (route) => {
    const name = plainName(route)
    if (name.length <= maxNameLength && uses.get(name) === 1) return name
    return withSuffix(name, `${route.method} ${route.path}`, maxNameLength)
  }
}

export const prefixed = (prefix: string | undefined, name: string): string => {
  const whole = (prefix ?? "") + name
  return whole.length <= maxNameLength ? whole : withSuffix(whole, name, maxNameLength)
}
