// Wraps the tests of go, cargo, bun or deno: asks the tool to name each test, saves all that it prints,
// and passes on the output that the caller expects. Usage: record.mjs <reports folder> <tool> <arguments>.
import { spawn } from 'node:child_process';
import { mkdirSync, openSync, writeFileSync, writeSync } from 'node:fs';
import { constants } from 'node:os';
import { join } from 'node:path';

const [reports, tool, ...args] = process.argv.slice(2);

function parse(line) {
  try {
    return line.startsWith('{"') ? JSON.parse(line) : undefined;
  } catch {
    return undefined;
  }
}

/** The first word that is neither a toolchain, an option nor an option's value. */
const verb = args.find((word, at) => !/^[+-]/.test(word) && !/^(-C|-Z|--color|--config)$/.test(args[at - 1] ?? ''));

function go() {
  const flags = [...(process.env.GOFLAGS ?? '').split(' '), ...args];
  const has = (names) => flags.some((flag) => new RegExp(`^--?(test\\.)?(${names})(=(?!false$)|$)`).test(flag));
  if (has('c|n|h|help|list')) return undefined;
  if (has('json')) return { argv: ['go', ...args], show: (line) => `${line}\n` };
  // -C has to stay the first flag.
  let at = args.indexOf('test') + 1;
  if (/^--?C(=|$)/.test(args[at] ?? '')) at += args[at].includes('=') ? 1 : 2;
  const isVerbose = has('v|bench|fuzz');
  const namesPackages = args.some((word) => /^(\.|[^-].*\/)/.test(word));
  const held = new Map();
  return {
    argv: ['go', ...args.toSpliced(at, 0, '-json')],
    show(line) {
      const event = parse(line);
      if (!event) return `${line}\n`;
      const { Action, Package, Test, Output = '' } = event;
      if (Action === 'build-output') process.stderr.write(Output);
      if (Action === 'build-output' || isVerbose) return Action === 'output' ? Output : '';
      // Without -v, go shows nothing of a test that passes, and one line of a listed package that passes.
      if (!held.has(Package)) held.set(Package, { tests: new Map(), failed: '', lines: [] });
      const own = held.get(Package);
      const isEnd = ['pass', 'skip', 'fail'].includes(Action);
      if (Test && !Output.startsWith(`ok  \t${Package}\t`) && !own.lines.at(-1)?.startsWith('ok  \t')) {
        const text = (own.tests.get(Test) ?? '') + (Output.startsWith('=== ') ? '' : Output);
        if (Action === 'fail') own.failed += text;
        if (isEnd) own.tests.delete(Test);
        else own.tests.set(Test, text);
        return '';
      }
      if (Output) own.lines.push(Output);
      if (!isEnd) return '';
      held.delete(Package);
      if (Action !== 'fail' && namesPackages) return own.lines.at(-1) ?? '';
      return [own.failed, ...own.tests.values(), ...own.lines].join('');
    },
  };
}

function cargo() {
  const end = args.includes('--') ? args.indexOf('--') : args.length;
  const line = args.join(' ');
  if (/ (--no-run|--list|--help|-h|--message-format|--format[ =](json|junit))\b/.test(line)) return undefined;
  // The quiet form names neither targets nor tests.
  const loud = (words) =>
    words.filter((word, at) => !/^(-q|--quiet|--format(=.*)?)$/.test(word) && words[at - 1] !== '--format');
  const own = loud(args.slice(0, end)).filter((word) => word !== '--no-fail-fast');
  return {
    // Only one pipe keeps the order of a target's name, on standard error, and its tests, on standard output.
    argv: ['/bin/sh', '-c', 'exec cargo "$@" 2>&1', 'sh', ...own, '--no-fail-fast', '--message-format=json'].concat(
      loud(args.slice(end)),
    ),
    env: { CARGO_TERM_QUIET: 'false' },
    show(text) {
      const event = parse(text);
      return /^(compiler|build)-/.test(event?.reason) ? (event.message?.rendered ?? '') : `${text}\n`;
    },
  };
}

const deno = () => ({ argv: [tool, ...args], show: (line) => `${line}\n` });
/** Where it finds the variables of a coding agent, bun does not name the tests that pass. */
const bun = () => ({
  ...deno(),
  env: ['AGENT', 'CLAUDECODE', 'REPL_ID'].some((name) => process.env[name]) && { AGENT: '0' },
});

const plan = verb === 'test' || verb === 't' || tool === 'deno' ? { go, cargo, bun, deno }[tool]() : undefined;
const [program, ...rest] = plan?.argv ?? [tool, ...args];
const folder = join(reports, `${Date.now()}-${process.pid}`);
const child = spawn(program, rest, {
  env: { ...process.env, ...(plan && { ...plan.env, ADLC_PI_IN_TEST: '1' }) },
  stdio: plan ? ['inherit', 'pipe', 'pipe'] : 'inherit',
});

if (plan) {
  mkdirSync(folder);
  writeFileSync(
    join(folder, 'launch'),
    JSON.stringify({ argv: [tool, ...args], cwd: process.cwd(), env: process.env }),
  );
  const [stdout, stderr] = ['stdout', 'stderr'].map((name) => openSync(join(folder, name), 'w'));
  let partial = '';
  child.stdout.setEncoding('utf8').on('data', (text) => {
    writeSync(stdout, text);
    const lines = text.split('\n');
    lines[0] = partial + lines[0];
    partial = lines.pop();
    process.stdout.write(lines.map(plan.show).join(''));
  });
  child.stdout.on('end', () => process.stdout.write(partial));
  child.stderr.on('data', (bytes) => {
    writeSync(stderr, bytes);
    process.stderr.write(bytes);
  });
  // A reader such as `grep -q` may close the pipe early.
  process.stdout.on('error', () => {});
}

for (const signal of ['SIGINT', 'SIGTERM', 'SIGHUP']) process.on(signal, () => child.kill(signal));
child.on('exit', (code, signal) => {
  process.exitCode = code ?? 128 + constants.signals[signal];
  if (!plan) return;
  writeFileSync(join(folder, 'code'), String(process.exitCode));
  // A process that a test left behind may keep the pipes open.
  setTimeout(() => setImmediate(() => [child.stdout, child.stderr].map((pipe) => pipe.destroy())), 1000).unref();
});
