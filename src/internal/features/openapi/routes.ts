/** The operations that a document has, and the names of their tools. */
import { withSuffix } from "../../base/names.ts"
import { maxOperations } from "./bounds.ts"
import { Excess, Fault, type Located } from "./place.ts"

export const methods: ReadonlySet<string> = new Set("get put post patch delete head options trace".split(" "))

export interface Route {
  /** In upper case. */
  readonly method: string
  readonly path: string
  readonly id: string | undefined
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
      for (const method of methods) {
        const operation = (given.fields[method] === undefined ? item : given).at(method)
        if (operation.value === undefined) continue
        routes.push({
          method: method.toUpperCase(),
          path,
          id: operation.at("operationId").text,
          item,
          given,
          operation
        })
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

const plainName = ({ id, method, path }: Route): string =>
  id?.replace(/[^\w-]/gu, "_") ?? [method.toLowerCase(), ...(path.match(/[\w-]+/g) ?? [])].join("_")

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
