// Playwright adds the reporter that PW_TEST_REPORTER names to the project's own. This file is that reporter.
const { claim, describeError, openReport } = require('./report.cjs');

const STATUS = { expected: 'passed', flaky: 'passed', unexpected: 'failed', skipped: 'skipped' };

const isRun = process.argv[2] === 'test' && !process.argv.some((word) => /^--(list|help|ui)$/.test(word));
if (isRun && !process.env.PW_TEST_REPORTER && claim()) process.env.PW_TEST_REPORTER = __filename;

module.exports = class {
  constructor() {
    delete process.env.PW_TEST_REPORTER;
    this.write = openReport('playwright');
  }

  printsToStdio() {
    return false;
  }

  onBegin(_config, suite) {
    this.suite = suite;
  }

  onTestBegin() {
    this.hasBegun = true;
  }

  onError(error) {
    const described = describeError(error);
    const file =
      /imported from (\S+)|Require stack:\n- (.*)/.exec(error.message)?.slice(1).join('') ?? error.location?.file;
    if (this.hasBegun) this.write({ test: { file, name: '(the file)', status: 'failed', ...described } });
    else if (!/^Error: No tests found/.test(error.message))
      this.write({ load: { file, blocks: file ? [file] : [], ...described } });
  }

  onEnd() {
    for (const test of this.suite?.allTests() ?? []) {
      const [, project, , ...titles] = test.titlePath();
      const [outcome, last] = [test.outcome(), test.results[test.results.length - 1]];
      const wasStopped = outcome === 'skipped' && test.expectedStatus !== 'skipped';
      const status = wasStopped
        ? 'unfinished'
        : outcome === 'expected' && last?.status === 'failed'
          ? 'skipped'
          : STATUS[outcome];
      const name = [project, ...titles].filter(Boolean).join(' > ');
      const more = status === 'failed' ? describeError(last.error ?? last.status) : { isFlaky: outcome === 'flaky' };
      // A helper may declare the test, so its file is that of the outermost suite below the project.
      let suite = test.parent;
      while (suite.parent?.parent?.parent) suite = suite.parent;
      this.write({ test: { file: (suite.location ?? test.location).file, name, status, ...more } });
    }
    this.write({ end: true });
  }
};
