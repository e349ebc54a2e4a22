declare module "uri-templates" {
  export default function parse(template: string): {
    fromUri(uri: string): Record<string, unknown> | undefined
    fill(variables: Record<string, unknown>): string
  }
}
