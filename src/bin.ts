#!/usr/bin/env node
import { main } from "./internal/cli/command.ts"
import { keepCallsYoung } from "./internal/cli/engine.ts"

keepCallsYoung()
await main()
