#!/usr/bin/env node
import { main } from "./internal/cli/command.ts"

await main()
