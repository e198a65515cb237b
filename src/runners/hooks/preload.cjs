// Loaded into every Node process of a test command. This folder runs in the project's Node, which may be an old one.
// The hooks listen from inside each runner: flags that add a reporter would displace the project's own.
const canHook = Number.parseInt(process.versions.node, 10) >= 16 && !process.permission;

if (canHook && process.env.ADLC_PI_NODE_REPORTS && require('node:worker_threads').isMainThread) {
  const program = process.argv[1] || '';
  require('./node-test.cjs');
  require('./jest.cjs');
  require('./mocha.cjs');
  if (/[\\/]vitest(\.mjs|[\\/]dist[\\/]cli\.js)?$/.test(program)) require('./vitest.cjs');
  if (/[\\/](p?np[mx]|yarn)[^\\/]*$/.test(program)) require('./package-manager.cjs');
}
