// Every event of an ava run passes through its RunStatus.
const { realpathSync } = require('node:fs');
const { pathToFileURL } = require('node:url');
const { claim, describeError, openReport } = require('./report.cjs');

const STATUS = { 'test-passed': 'passed', 'test-failed': 'failed' };
const CRASHES = ['uncaught-exception', 'unhandled-rejection', 'hook-failed', 'internal-error', 'worker-failed'];

function describe(err = {}) {
  const details = (err.formattedDetails ?? err.values ?? []).map(({ label, formatted }) => `${label}\n${formatted}`);
  const { message, frame } = describeError(err.stack ? err : (err.formattedError ?? err.message ?? 'It failed.'));
  return { message: [message, ...details].join('\n'), frame };
}

function patch({ default: { prototype } }) {
  const write = openReport('ava');
  // By file, and then by title, which ava keeps unique.
  const files = new Map();
  const { emitStateChange } = prototype;
  prototype.emitStateChange = function (event) {
    const { type, testFile: file, title: name } = event;
    const tests = files.get(file) ?? files.set(file, new Map()).get(file);
    // Under --tap, ava lists these as if they were tests.
    if (CRASHES.includes(type)) write({ group: event.err?.message ?? `exit code: ${event.nonZeroExitCode}` });
    if (type === 'selected-test') tests.set(name, { status: event.skip || event.todo ? 'skipped' : 'unfinished' });
    else if (event.knownFailing && type === 'test-passed') tests.set(name, { status: 'skipped' });
    else if (STATUS[type]) tests.set(name, { status: STATUS[type], ...(event.err && describe(event.err)) });
    else if (CRASHES.includes(type) && !tests.hasCrashed) {
      tests.hasCrashed = true;
      if (tests.size === 0 && file) write({ load: { file, blocks: [file], ...describe(event.err) } });
      else tests.set('(the file)', { status: 'failed', ...describe(event.err) });
    }
    return emitStateChange.call(this, event);
  };
  process.on('exit', () => {
    for (const [file, tests] of files) for (const [name, result] of tests) write({ test: { file, name, ...result } });
    write({ end: true });
  });
}

const home = /^.*[\\/]ava(?=[\\/](entrypoints[\\/])?cli\.m?js$)/.exec(realpathSync(process.argv[1]))?.[0];
// ava imports the module later than this. One that keeps it elsewhere is judged by its exit code.
if (home && claim()) import(pathToFileURL(`${home}/lib/run-status.js`)).then(patch).catch(() => {});
