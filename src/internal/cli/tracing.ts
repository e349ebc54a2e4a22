/** Sends a command's traces to the collector that OpenTelemetry's variables name. Without one, no exporter is loaded. */
import * as Cause from "effect/Cause"
import * as Effect from "effect/Effect"
import * as Layer from "effect/Layer"
import * as References from "effect/References"
import { warn } from "../base/options.ts"
import { identity } from "./identity.ts"

const settingOf = (name: string): string | undefined =>
  process.env[`OTEL_EXPORTER_OTLP_TRACES_${name}`] || process.env[`OTEL_EXPORTER_OTLP_${name}`] || undefined

/** The variables are often set for a whole machine, so one that does not suit must not stop the server. */
const off = (why: string): Layer.Layer<never> => Layer.effectDiscard(warn(`No traces are sent: ${why}`))

const exporterTo = async (endpoint: string): Promise<Layer.Layer<never>> => {
  const protocol = settingOf("PROTOCOL") ?? "http/protobuf"
  if (!/^https?:\/\//i.test(endpoint) || !URL.canParse(endpoint))
    return off("OTEL_EXPORTER_OTLP_ENDPOINT must be an http or https URL")
  if (protocol !== "http/protobuf" && protocol !== "http/json")
    return off("OTEL_EXPORTER_OTLP_PROTOCOL must be http/protobuf or http/json")
  const [ConfigProvider, FetchHttpClient, Serialization, OtlpTracer] = await Promise.all([
    import("effect/ConfigProvider"),
    import("effect/http/FetchHttpClient"),
    import("effect/observability/OtlpSerialization"),
    import("effect/observability/OtlpTracer")
  ])
  const isNamed = /(?:^|,)\s*service\.name\s*=/.test(process.env.OTEL_RESOURCE_ATTRIBUTES ?? "")
  // OpenTelemetry has defaults for these, and Effect has none.
  const defaults = { OTEL_TRACES_EXPORTER: "otlp", ...(!isNamed && { OTEL_SERVICE_NAME: identity.name }) }
  return OtlpTracer.layerFromConfig().pipe(
    Layer.provide([
      protocol === "http/json" ? Serialization.layerJson : Serialization.layerProtobuf,
      FetchHttpClient.layer,
      ConfigProvider.layerAdd(ConfigProvider.fromUnknown(defaults)),
      Layer.succeed(References.LogToStderr, true)
    ]),
    // The error may quote a value, and that of the headers is a secret.
    Layer.catchCause((cause) => off(`${/OTEL_\w+/.exec(Cause.pretty(cause))?.[0] ?? "an OTEL_ variable"} is not valid`))
  )
}

/** The spans that are left are sent as it closes, which is after the server has. */
export const tracing: Layer.Layer<never> = Layer.unwrap(
  Effect.promise(async () => {
    const endpoint = settingOf("ENDPOINT")
    return endpoint === undefined || process.env.OTEL_SDK_DISABLED === "true" ? Layer.empty : exporterTo(endpoint)
  })
)
