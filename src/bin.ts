#!/usr/bin/env node
import { main } from "./internal/node/command.ts"

await main()
