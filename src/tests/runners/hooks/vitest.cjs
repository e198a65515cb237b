// Listens to what vitest tells its reporters, and reads the results from its state when the run ends.
const Module = require('node:module');
const { pathToFileURL } = require('node:url');
const { claim, describeError, openReport } = require('./report.cjs');
const { expose } = require('./vitest-loader.cjs');

const STATUS = { pass: 'passed', fail: 'failed', skip: 'skipped', todo: 'skipped' };

function describeErrors([error]) {
  const { message, frame } = describeError(error);
  return { message: error.diff ? `${message}\n${error.diff}` : message, frame };
}

const hasTests = (task) => (task.tasks ? task.tasks.some(hasTests) : true);

function reportFile(write, root) {
  const file = root.filepath;
  write({ group: file });
  const visit = (task, titles, hookError) => {
    const name = titles.join(' > ') || '(the file)';
    const error = task.result?.errors?.length ? describeErrors(task.result.errors) : undefined;
    if (task.tasks) {
      for (const child of task.tasks) visit(child, [...titles, child.name], error ?? hookError);
      // A group has errors of its own when one of its hooks failed.
      if (error) write({ test: { file, name, status: 'failed', ...error } });
      return;
    }
    const status = STATUS[task.result?.state] ?? STATUS[task.mode] ?? 'unfinished';
    // vitest gives the result "skip" to the tests under a failed hook. Those written as skipped have no result.
    if (hookError && (status === 'unfinished' || task.result?.state === 'skip'))
      write({ test: { file, name, status: 'failed', ...(error ?? hookError) } });
    else if (status === 'passed') write({ test: { file, name, status, isFlaky: task.result.retryCount > 0 } });
    else write({ test: { file, name, status, ...(status === 'failed' ? error : { message: task.result?.note }) } });
  };
  // A file that threw while its tests were collected has errors, and was never started.
  const isUnloaded = root.result?.errors?.length && !(root.result.startTime && hasTests(root));
  if (isUnloaded) write({ load: { file, blocks: [file], ...describeErrors(root.result.errors) } });
  else if (hasTests(root)) visit(root, []);
  else if (!STATUS[root.result?.state] && !STATUS[root.mode])
    write({ test: { file, name: '(the file)', status: 'unfinished' } });
}

function patch({ prototype }) {
  const { report } = prototype;
  if (!report) return;
  const write = openReport('vitest');
  let outermost;
  let hasEnded = false;
  const end = () => {
    if (hasEnded) return;
    hasEnded = true;
    // Several projects may run one file, and they finish in any order.
    const files = [...outermost.state.getFiles()].sort((a, b) => `${a.projectName}`.localeCompare(`${b.projectName}`));
    for (const file of files) reportFile(write, file);
    write({ end: true });
  };
  prototype.report = function (event, ...args) {
    if (!outermost) {
      outermost = this;
      // Before version 3, vitest exits without an event when it finds no test file.
      const { printNoTestFound } = this.logger;
      this.logger.printNoTestFound = (...filters) => {
        end();
        return printNoTestFound.apply(this.logger, filters);
      };
    }
    if (this === outermost && (event === 'onFinished' || event === 'onTestRunEnd')) end();
    return report.call(this, event, ...args);
  };
}

const isRun = !['list', 'init', 'bench'].includes(process.argv[2]) && !process.argv.includes('--clearCache');
if (isRun && claim()) {
  globalThis[Symbol.for('adlc-pi.vitest')] = patch;
  // The newer API needs no thread, and can be unregistered before any of the project's code loads.
  const hooks = Module.registerHooks?.({
    load(url, context, next) {
      const loaded = next(url, context);
      const exposed = expose(url, loaded);
      if (exposed !== loaded) queueMicrotask(() => hooks.deregister());
      return exposed;
    },
  });
  if (!hooks) Module.register?.(pathToFileURL(require.resolve('./vitest-loader.cjs')));
}
