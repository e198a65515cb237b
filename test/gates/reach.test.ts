import { expect, it } from 'vitest';
import { viewTests } from '../../src/flow/advance.ts';
import { Engine } from '../engine.ts';
import { BASE, RAIL, RAIL_TEXT, ran, SHOUT, TICKET } from '../support.ts';

it('code that no test ran holds nothing, and reaches the builder, the lens, the person, the report and verify', async () => {
  const gap = 'Changed code that no test ran: lib/shout.js:3.';
  const engine = await Engine.start(BASE, TICKET, { settings: { reachSeconds: 100 } });
  await engine.passes({ [RAIL]: RAIL_TEXT });
  engine.project.write({ 'lib/shout.js': `${SHOUT}export function whisper(text) {\n  return text;\n}\n` });
  expect((await viewTests(engine.host)).text).toContain(gap);
  expect(await engine.passes()).toContain(gap);
  expect(await engine.accepted()).toContain(gap);
  expect(engine.prompts.find((prompt) => prompt.includes('adlc-prosecutor-tests'))).toContain(gap);
  await engine.passes();
  const verified = ran(engine.project.commit('Shout'), 'verify --base main --json');
  expect([verified.notChecked, verified.tickets[0].notChecked]).toEqual([[gap], [gap]]);
  expect(verified.tickets[0].tests.mutants).toBe('1 mutant of the changed lines tried, 0 unnoticed.');
});
