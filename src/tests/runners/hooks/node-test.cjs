// Each process that runs a test file writes its own report: only it can tell an early exit from a pass.
// `node --test` itself reports no more than its launch and its end.
const { readFileSync } = require('node:fs');
const { basename, resolve } = require('node:path');
const { fileURLToPath } = require('node:url');
const { claim, describeError, openReport } = require('./report.cjs');

const WHOLE_FILE = '(the file)';
const main = process.argv[1];
const isLauncher = process.execArgv.includes('--test') && !process.env.NODE_TEST_CONTEXT;
const isChild = Boolean(process.env.NODE_TEST_CONTEXT && main);

function sourceOfMain() {
  if (!main || main.includes('node_modules') || !/\.[cm]?[jt]sx?$/.test(main)) return '';
  try {
    return readFileSync(main, 'utf8');
  } catch {
    // Node is about to say that the file cannot be read.
    return '';
  }
}

const source = isLauncher ? '' : sourceOfMain();
const importsTest = /^[^/*'"`\n]*(from|require\()\s*['"]node:test['"]/m.test(source);
const importsRun = /\{[^}]*\brun\b[^}]*\}\s*(from|= require\()\s*['"]node:test['"]/.test(source);

let write;
/** Undefined where one process runs several files. */
let file;
let crash;
let hasEnded = false;
let results = 0;
let failures = 0;
const titles = [];
/** How many tests are still waiting for a result, by depth and title. */
const waiting = new Map();

function count({ nesting, name }, change) {
  const key = `${nesting} ${name}`;
  const left = (waiting.get(key) ?? 0) + change;
  if (left > 0) waiting.set(key, left);
  else waiting.delete(key);
}

const fileOf = (data) => file ?? (data.file?.startsWith('file:') ? fileURLToPath(data.file) : data.file);
const standsForFile = (data) => data.nesting === 0 && resolve(String(data.name)) === fileOf(data);

function reportResult(data, hasFailed) {
  count(data, -1);
  results++;
  const { error, type } = data.details;
  const excuse = data.skip ?? data.todo;
  const at = fileOf(data);
  const name = [...titles.slice(0, data.nesting), data.name].join(' > ');
  if (type === 'suite') write({ group: data.name });
  if (excuse !== undefined && excuse !== false && !(hasFailed && data.skip)) {
    const message = typeof excuse === 'string' ? excuse : undefined;
    if (type !== 'suite') write({ test: { file: at, name, status: 'skipped', message } });
  } else if (!hasFailed) {
    if (type !== 'suite' && !standsForFile(data)) write({ test: { file: at, name, status: 'passed' } });
  } else {
    failures++;
    const described = describeError(error?.cause ?? error);
    const isCode = error?.failureType === 'testCodeFailure' && error.cause?.code !== 'ERR_ASSERTION';
    if (isCode && (type === 'suite' || standsForFile(data))) write({ load: { file: at, blocks: [at], ...described } });
    else if (type !== 'suite' || !['subtestsFailed', 'cancelledByParent'].includes(error?.failureType))
      write({ test: { file: at, name: standsForFile(data) ? WHOLE_FILE : name, status: 'failed', ...described } });
  }
}

function onEvent(type, data) {
  if (type === 'test:enqueue') count(data, 1);
  else if (type === 'test:start') titles[data.nesting] = data.name;
  else if (type === 'test:pass' || type === 'test:fail') reportResult(data, type === 'test:fail');
  else if (type === 'test:plan' && data.nesting === 0) hasEnded = true;
}

const wholeFile = (status, more) => ({ test: { file: file ?? main, name: WHOLE_FILE, status, ...more } });

function recordOfCrash(error) {
  const described = describeError(error);
  if (results > 0 || /Assertion/.test(error?.name)) return wholeFile('failed', described);
  return { load: { file, blocks: [file ?? main], ...described } };
}

/** A test file may call process.exit in its last hook, to drop open handles. The code under test may not. */
function isOwnExit() {
  const { frame } = describeError(new Error());
  return (
    results > 0 && (!frame || [basename(main), encodeURI(basename(main))].some((name) => frame.includes(`${name}:`)))
  );
}

function onExit(code) {
  if (code !== 0 && failures === 0)
    write(crash ?? wholeFile('failed', { message: `The process exited with code ${code}.` }));
  else if (waiting.size > 0 || !(hasEnded || (main && isOwnExit())))
    write(wholeFile('unfinished', { message: 'The process exited before its tests had ended.' }));
  else if (results === 0 && !importsTest) write(wholeFile('passed'));
  write({ end: true });
}

function begin(report) {
  write = report;
  process.on('uncaughtExceptionMonitor', (error) => {
    // Where node:test throws the error again, the process ends with no exit event.
    const record = recordOfCrash(error);
    crash ??= record;
    write({ ifLast: record });
  });
  process.on('beforeExit', () => {
    hasEnded = true;
  });
  // Added as the process exits, so that it sees the code that the file's own listeners leave.
  const { emit } = process;
  process.emit = function (event, ...args) {
    if (event !== 'exit') return emit.call(this, event, ...args);
    try {
      return emit.call(this, event, ...args);
    } finally {
      onExit(Number(process.exitCode ?? args[0]));
    }
  };
}

/** node:test's event stream is private, so we find it by intercepting its first event. */
function catchStream() {
  const { prototype } = require('node:stream').Readable;
  const { emit } = prototype;
  prototype.emit = function (type, ...args) {
    if (typeof type === 'string' && type.startsWith('test:') && this.constructor.name === 'TestsStream') {
      delete prototype.emit;
      // A stream of whole files belongs to a launcher, whose children report for themselves.
      if (!write && !standsForFile(args[0]) && args[0].file && claim())
        begin(openReport('node-test', isLauncher ? {} : undefined));
      if (write) {
        this.emit = (event, data, ...rest) => {
          onEvent(event, data);
          return emit.call(this, event, data, ...rest);
        };
        onEvent(type, args[0]);
      }
    }
    return emit.call(this, type, ...args);
  };
}

function onListener(event) {
  if (event !== 'beforeExit' || !process.moduleLoadList.includes('NativeModule internal/test_runner/harness')) return;
  process.off('newListener', onListener);
  catchStream();
}

if (isLauncher) {
  const report = openReport('node-test');
  process.on('exit', () => report({ end: true }));
  // Without isolation it runs the tests itself.
  catchStream();
} else if ((isChild || (importsTest && !importsRun)) && claim()) {
  file = main;
  begin(openReport('node-test', isChild ? { file } : undefined));
}
// node:test subscribes to this event before its first test, so other processes are not slowed down.
if (!isLauncher) process.on('newListener', onListener);
