// Shared by every hook: claiming a process for one runner, and writing its report as JSON lines.
const fs = require('node:fs');
const path = require('node:path');

const FOLDER = process.env.ADLC_PI_NODE_REPORTS;
const MAX_MESSAGE = 8000;
const { openSync, writeFileSync } = fs;
const { stringify } = JSON;
const started = { argv: [process.execPath, ...process.execArgv, ...process.argv.slice(1)], cwd: process.cwd() };

function unhook(env) {
  delete env.ADLC_PI_NODE_REPORTS;
  const option = `--require ${stringify(path.join(__dirname, 'preload.cjs'))}`;
  const options = (env.NODE_OPTIONS ?? '').replaceAll(option, '').trim();
  if (options) env.NODE_OPTIONS = options;
  else delete env.NODE_OPTIONS;
  if (env.PATH) env.PATH = env.PATH.replaceAll(path.join(FOLDER, 'bin') + path.delimiter, '');
  return env;
}

let claimed = false;

/** True only for the first runner in a process, so runners that its tests start are ignored. */
function claim() {
  if (claimed) return false;
  claimed = true;
  unhook(process.env);
  return true;
}

/** Returns the function that writes a record. Tests may mock `fs`, so the real functions were kept above. */
function openReport(runner, first = { launch: { ...started, env: unhook({ ...process.env }) } }) {
  let file;
  const write = (record) => {
    try {
      file ??= openSync(path.join(FOLDER, `${runner}.${process.hrtime.bigint()}.${process.pid}`), 'wx');
      writeFileSync(file, `${stringify(record)}\n`);
    } catch {
      // A sandbox or a full disk must not fail the project's tests. The reader will notice the incomplete report.
    }
  };
  write(first);
  return write;
}

/** An error's message, and the first frame of its stack that is in the project. */
function describeError(error) {
  const stack = String(error?.stack || error?.message || error);
  const isFrame = (line) => /^\s+at .*(:\d+|\))( \{)?$/.test(line);
  const lines = stack.split('\n');
  const words = lines.filter((line) => !isFrame(line)).join('\n');
  const frame = lines.find(
    (line) => isFrame(line) && /:\d+/.test(line) && !/node_modules|node:/.test(line) && !line.includes(__dirname),
  );
  const message = typeof error?.message === 'string' && !words.includes(error.message) ? `${error.message}\n` : '';
  return { message: (message + words).trim().slice(0, MAX_MESSAGE), frame: frame?.trim() };
}

/** Calls `patch` with each CommonJS module whose path matches, once it has loaded. */
function afterLoad(pattern, patch) {
  const Module = module.constructor;
  const { load } = Module.prototype;
  Module.prototype.load = function (filename, ...rest) {
    const result = load.call(this, filename, ...rest);
    if (pattern.test(filename)) patch(this);
    return result;
  };
}

module.exports = { afterLoad, claim, describeError, openReport };
