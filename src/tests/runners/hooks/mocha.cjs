// Patches the Mocha class, which the program, its wrappers and a project's own scripts all use.
const { resolve } = require('node:path');
const { inspect } = require('node:util');
const { afterLoad, claim, describeError, openReport } = require('./report.cjs');

/** mocha leaves the diff to its reporters. */
function describeFailure(error) {
  const { message, frame } = describeError(error);
  if (!error?.showDiff) return { message, frame };
  return { message: `${message}\nexpected: ${inspect(error.expected)}\nactual: ${inspect(error.actual)}`, frame };
}

function watch(runner, write, reportLoad) {
  // A test that has passed can still fail, so nothing is written before the end.
  const results = new Map();
  const set = (test, result) =>
    results.set(test, { file: test.file ?? test.parent?.file, name: test.titlePath().join(' > '), ...result });
  const isSelected = (test) => (test.fullTitle().search(runner._grep) !== -1) !== Boolean(runner._invert);
  const settleRest = (suite, result) =>
    suite?.eachTest?.((test) => {
      if (!results.has(test) && isSelected(test)) set(test, result);
    });
  const settle = (test, result) => set(test.retriedTest?.() && test.parent?.tests ? test.retriedTest() : test, result);
  runner.on('pass', (test) => settle(test, { status: 'passed', isFlaky: test.currentRetry?.() > 0 }));
  runner.on('pending', (test) => settle(test, { status: 'skipped' }));
  runner.on('fail', (test, error) => {
    // Under --parallel, this is how a file that does not load is reported.
    if (runner.isParallelMode?.() && test.title === 'Uncaught error outside test suite')
      return reportLoad(error, test.file, test.file && [test.file]);
    const result = { status: 'failed', ...describeFailure(error) };
    settle(test, result);
    if (test.type === 'hook') settleRest(test.parent, result);
  });
  let isWritten = false;
  const finish = () => {
    if (isWritten) return;
    isWritten = true;
    // A retry takes the place of its first try in the suite.
    runner.suite.eachTest((test) => {
      if (!results.has(test) && !results.has(test.retriedTest?.()) && isSelected(test))
        set(test, { status: 'unfinished' });
    });
    for (const test of results.values()) write({ test });
  };
  process.on('exit', finish);
  runner.on('end', () => {
    finish();
    write({ end: true });
  });
}

afterLoad(/[\\/]mocha[\\/]lib[\\/]mocha\.c?js$/, ({ exports: { prototype } }) => {
  if (!prototype?.loadFilesAsync) return;
  const { ui, loadFilesAsync, run } = prototype;
  let outermost;
  let write;
  let loading;
  let hasBegun = false;
  const reportLoad = (error, file, blocked = outermost.files) =>
    write({ load: { file, blocks: blocked.map((spec) => resolve(spec)), ...describeError(error) } });
  // The constructor calls this.
  prototype.ui = function (...args) {
    if (claim()) {
      outermost = this;
      write = openReport('mocha');
      this.suite.on('pre-require', (_context, file) => {
        if (file) loading = resolve(file);
      });
      // mocha exits by itself when it finds no test file.
      process.on('exit', () => hasBegun || write({ end: true }));
    }
    return ui.apply(this, args);
  };
  prototype.loadFilesAsync = async function (...args) {
    if (this !== outermost) return loadFilesAsync.apply(this, args);
    hasBegun = true;
    try {
      return await loadFilesAsync.apply(this, args);
    } catch (error) {
      reportLoad(error, loading);
      write({ end: true });
      throw error;
    }
  };
  prototype.run = function (...args) {
    if (this !== outermost) return run.apply(this, args);
    hasBegun = true;
    const runner = run.apply(this, args);
    watch(runner, write, reportLoad);
    return runner;
  };
});
