// Loaded into every Node process of a test command. This folder runs in the project's Node, which may be as old as 18.
// The hooks listen from inside each runner: flags that add a reporter would displace the project's own.
if (process.env.ADLC_PI_NODE_REPORTS && require('node:worker_threads').isMainThread) {
  require('./node-test.cjs');
  require('./jest.cjs');
  require('./mocha.cjs');
  if (/[\\/]vitest(\.mjs|[\\/]dist[\\/]cli\.js)?$/.test(process.argv[1] ?? '')) require('./vitest.cjs');
}
