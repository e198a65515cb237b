// Every way of starting jest ends in runCLI, and every file's result passes through addResult.
const { afterLoad, claim, describeError, openReport } = require('./report.cjs');

const STATUS = { passed: 'passed', failed: 'failed' };
const NO_RUN = ['listTests', 'showConfig', 'clearCache', 'collectTests'];

let write;
let hasBegun = false;
let hasFailure = false;

function reportFile({ testFilePath: file, testResults, testExecError, failureMessage }) {
  for (const { ancestorTitles, title, status, failureMessages, invocations } of testResults) {
    const more = status === 'failed' ? describeError(failureMessages.join('\n')) : { isFlaky: invocations > 1 };
    write({
      test: { file, name: [...ancestorTitles, title].join(' > '), status: STATUS[status] ?? 'skipped', ...more },
    });
    hasFailure ||= status === 'failed';
  }
  if (!testExecError) return;
  hasFailure = true;
  const error = describeError(testExecError.message || testExecError.stack ? testExecError : failureMessage);
  // jest explains a parse error at length, and gives the error itself last.
  error.message = error.message.replace(/^[\s\S]*Jest encountered an unexpected token[\s\S]*?Details:\S*\s*/, '');
  if (testResults.length > 0 || /jest worker|child process exceptions/i.test(error.message))
    write({ test: { file, name: '(the file)', status: 'failed', ...error } });
  else write({ load: { file, blocks: [file], ...error } });
}

afterLoad(/[\\/]@jest[\\/]test-result[\\/]build[\\/]index\.js$/, (module) => {
  const real = module.exports;
  module.exports = {
    __esModule: true,
    ...real,
    makeEmptyAggregatedTestResult(...args) {
      hasBegun = true;
      return real.makeEmptyAggregatedTestResult(...args);
    },
    addResult(all, result) {
      if (write) reportFile(result);
      return real.addResult(all, result);
    },
  };
});

afterLoad(/[\\/]@jest[\\/]core[\\/]build[\\/](index|jest)\.js$/, (module) => {
  const real = module.exports;
  async function runCLI(options, ...rest) {
    if (NO_RUN.some((flag) => options?.[flag]) || !claim()) return real.runCLI(options, ...rest);
    write = openReport('jest');
    // jest exits by itself when it finds no test file, and at a failure under --bail.
    const onExit = (code) => {
      if (!hasBegun || (hasFailure && code !== 0)) write({ end: true });
    };
    process.on('exit', onExit);
    try {
      const outcome = await real.runCLI(options, ...rest);
      write({ end: true });
      return outcome;
    } finally {
      process.off('exit', onExit);
    }
  }
  module.exports = { __esModule: true, ...real, runCLI };
});
