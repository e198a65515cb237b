#!/usr/bin/env node
const [major, minor] = process.versions.node.split('.').map(Number);
if (major < 22 || (major === 22 && minor < 19)) {
  console.error(`adlc-pi needs Node 22.19 or later, and this is ${process.version}.`);
  process.exit(1);
}
process.getBuiltinModule('node:module').enableCompileCache();
await import('./load.js');
const { main } = await import('../ui/main.ts');
await main(process.argv.slice(2));
