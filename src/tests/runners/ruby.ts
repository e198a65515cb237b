// RSpec, minitest and test-unit, through one hook that RUBYOPT loads.
import { writeFileSync } from 'node:fs';
import { dirname, join } from 'node:path';
import { isInstalled } from '../../repo/index.ts';
import { readHooked } from './hooked.ts';
import { copyHook, testMarks } from './reports.ts';
import type { Runner } from './runner.ts';

const HOOK = 'adlc_pi.rb';

export const rspec: Runner = {
  name: 'RSpec',
  listen({ root, folder, env }) {
    const read = () => readHooked(folder, 'rspec', root, 'RSpec');
    // RUBYOPT has no way to quote a space.
    if (/\s/.test(folder) || !isInstalled('ruby', root, env.PATH)) return { read };
    writeFileSync(join(folder, 'marks'), testMarks(env).join(' '));
    return { env: { RUBYOPT: `${env.RUBYOPT ?? ''} -r${copyHook(HOOK, folder)}`.trim() }, read };
  },
};

/** One runner, since a file may fail before either library has loaded. Listed after RSpec, which installs the hook. */
export const minitest: Runner = {
  name: 'minitest or test-unit',
  listen({ root, env }) {
    const hook = env.RUBYOPT?.split(' -r').at(-1)?.replace(/^-r/, '');
    return { read: () => (hook?.endsWith(HOOK) ? readHooked(dirname(hook), 'minitest', root) : undefined) };
  },
};
