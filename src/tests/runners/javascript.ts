// The runners that live in Node. Each has a file in hooks/ that writes a report from inside its processes.
import { dirname } from 'node:path';
import { packagePath, shellQuote } from '../../repo/index.ts';
import { readHooked } from './hooked.ts';
import { installShim } from './reports.ts';
import type { RunContext, Runner } from './runner.ts';

/**
 * Puts the hooks back where a script has replaced NODE_OPTIONS, or a task runner has filtered the environment.
 * It takes them out under Node 20's permission model, which would refuse to read them.
 */
const nodeShim = (bin: string, folder: string, option: string): string => `#!/bin/sh
adlc_bin=${shellQuote(bin)} adlc_option=${shellQuote(option)}
case "$NODE_OPTIONS" in *"$adlc_option"*) ;; *) export NODE_OPTIONS="$adlc_option $NODE_OPTIONS" ;; esac
case " $*" in *" --experimental-permission"*) NODE_OPTIONS=\${NODE_OPTIONS%%"$adlc_option"*}\${NODE_OPTIONS#*"$adlc_option"} ;; esac
[ -n "$ADLC_PI_NODE_REPORTS" ] || export ADLC_PI_NODE_REPORTS=${shellQuote(folder)}
exec "$(PATH=\${PATH##*"$adlc_bin":}; command -v node)" "$@"
`;

function hookEnv(context: RunContext): NodeJS.ProcessEnv {
  const { folder, env } = context;
  const option = `--require ${JSON.stringify(packagePath('src', 'tests', 'runners', 'hooks', 'preload.cjs'))}`;
  const added = { ADLC_PI_NODE_REPORTS: folder, NODE_OPTIONS: `${option} ${env.NODE_OPTIONS ?? ''}`.trim() };
  return { ...added, ...installShim('node', context, (bin) => nodeShim(bin, folder, option)) };
}

/** `hook` is the name under which the runner's file in hooks/ writes its reports. */
function hookedRunner(name: string, hook: string = name): Runner {
  return {
    name,
    listen(context) {
      // One set of hooks serves all these runners, so only the first installs it.
      const earlier = context.env.ADLC_PI_NODE_REPORTS;
      const folder = earlier && dirname(earlier) === dirname(context.folder) ? earlier : context.folder;
      return {
        env: folder === context.folder ? hookEnv(context) : {},
        read: () => readHooked(folder, hook, context.root, name),
      };
    },
  };
}

export const nodeTest: Runner = hookedRunner('node:test', 'node-test');
export const vitest: Runner = hookedRunner('vitest');
export const jest: Runner = hookedRunner('jest');
export const mocha: Runner = hookedRunner('mocha');
export const ava: Runner = hookedRunner('ava');
export const playwright: Runner = hookedRunner('Playwright', 'playwright');
