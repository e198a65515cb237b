// A package manager may put its own `node` first on a script's PATH. Put our wrapper, which calls it, back in front.
const { ChildProcess } = require('node:child_process');
const { delimiter, join } = require('node:path');

const BIN = join(process.env.ADLC_PI_NODE_REPORTS, 'bin') + delimiter;
const { spawn } = ChildProcess.prototype;

ChildProcess.prototype.spawn = function (options) {
  const inFront = (pair) =>
    pair.startsWith('PATH=') && pair.includes(BIN) ? `PATH=${BIN}${pair.slice(5).replaceAll(BIN, '')}` : pair;
  return spawn.call(this, { ...options, envPairs: options.envPairs?.map(inFront) });
};
