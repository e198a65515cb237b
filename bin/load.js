// Lets Node import this package's TypeScript. Node strips types itself, but not under node_modules, and it does so
// again at every start, which would take longer than all the rest of `status --json`.
import { hash } from 'node:crypto';
import { mkdirSync, readFileSync, renameSync, writeFileSync } from 'node:fs';
import * as modules from 'node:module';
import { homedir } from 'node:os';
import { join } from 'node:path';

const root = new URL('..', import.meta.url).href;
const cache = join(process.env.XDG_CACHE_HOME || join(homedir(), '.cache'), 'adlc-pi');

function strip(source) {
  const { emitWarning } = process;
  // Its only warning says that it is experimental.
  process.emitWarning = () => {};
  try {
    return modules.stripTypeScriptTypes(source);
  } finally {
    process.emitWarning = emitWarning;
  }
}

function compiled(source) {
  const kept = join(cache, hash('sha256', source));
  try {
    return readFileSync(kept, 'utf8');
  } catch {}
  const code = strip(source);
  // Without a cache it is only slower.
  try {
    mkdirSync(cache, { recursive: true });
    writeFileSync(`${kept}.${process.pid}`, code, { flush: true });
    renameSync(`${kept}.${process.pid}`, kept);
  } catch {}
  return code;
}

modules.registerHooks({
  // The source names each of its files in full, so there is nothing to search for.
  resolve: (specifier, context, next) =>
    /^\.\.?\/.*\.ts$/.test(specifier) && context.parentURL?.startsWith(root)
      ? { url: new URL(specifier, context.parentURL).href, format: 'module', shortCircuit: true }
      : next(specifier, context),
  load: (url, context, next) =>
    url.startsWith(root) && url.endsWith('.ts')
      ? { format: 'module', source: compiled(readFileSync(new URL(url), 'utf8')), shortCircuit: true }
      : next(url, context),
});
