// Loaded into every Node process of a test command. This folder runs in the project's Node, which may be an old one.
// The hooks listen from inside each runner: flags that add a reporter would displace the project's own.
// Deno loads it too, and fails the run if it reads the environment without permission.
const isNode = !globalThis.Deno && !globalThis.Bun;
const canHook = isNode && Number.parseInt(process.versions.node, 10) >= 16 && !process.permission;
// Node disables chdir in a worker. Asking node:worker_threads would cost every process several milliseconds.
const isWorker = process.chdir.disabled;
/** False once a runner has claimed this process, or one that started it. */
const isUnclaimed = () => Boolean(process.env.ADLC_PI_NODE_REPORTS);

if (canHook && !isWorker) {
  const program = process.argv[1] || '';
  if (isUnclaimed()) require('./node-test.cjs');
  if (isUnclaimed() && /[\\/]vitest(\.mjs|[\\/]dist[\\/]cli\.js)?$/.test(program)) require('./vitest.cjs');
  if (isUnclaimed() && /[\\/]ava([\\/](entrypoints[\\/])?cli\.m?js)?$/.test(program)) require('./ava.cjs');
  if (isUnclaimed() && /[\\/]@?playwright(([\\/]test)?[\\/]cli\.js)?$/.test(program)) require('./playwright.cjs');
  if (isUnclaimed()) {
    require('./jest.cjs');
    require('./mocha.cjs');
    if (/[\\/](p?np[mx]|yarn)[^\\/]*$/.test(program)) require('./package-manager.cjs');
  }
}
