// The demo's sample repository, and what its scripted model says.
import type { Files } from '../harness/project.ts';
import { type Reply, type Request, submits } from '../harness/scripted-model.ts';

export const REQUEST = 'Add percentage discounts to the cart';

export const SAMPLE: Files = {
  'package.json': { name: 'cart', type: 'module', scripts: { test: 'node --test --test-reporter=tap' } },
  'src/cart.js': 'export const total = (prices) => prices.reduce((sum, price) => sum + price, 0);\n',
  'test/cart.test.js': `import assert from 'node:assert/strict';
import test from 'node:test';
import { total } from '../src/cart.js';

test('adds the prices', () => assert.equal(total([100, 250]), 350));
`,
};

const RAIL_PATH = 'test/discount.test.js';
const RAIL = `import assert from 'node:assert/strict';
import test from 'node:test';
import { discounted } from '../src/discount.js';

test('takes the percentage off', () => assert.equal(discounted(2000, 25), 1500));
test('rounds to whole cents', () => assert.equal(discounted(999, 10), 899));
test('half a cent rounds up', () => assert.equal(discounted(101, 50), 50));
`;
const SPEC = `# Percentage discounts

Amounts are in cents. A percentage is from 0 to 100.

## Decisions

- Half a cent rounds up.

## Acceptance criteria

- 25% off 2000 is 1500, verified by ${RAIL_PATH}
- 10% off 999 rounds to 899, verified by ${RAIL_PATH}
- 50% off 101 rounds to 51, verified by ${RAIL_PATH}
`;
const UNROUNDED = 'export const discounted = (cents, percent) => cents * (1 - percent / 100);\n';
const UNCHECKED = 'export const discounted = (cents, percent) => Math.round(cents * (1 - percent / 100));\n';
const FINAL = `export function discounted(cents, percent) {
  if (!(percent >= 0 && percent <= 100)) throw new RangeError('percent must be from 0 to 100');
  return Math.round(cents * (1 - percent / 100));
}
`;

const step = (say: string, tool: string, input: object = {}): Reply => ({ say, use: [[tool, input]] });
const build = (say: string, content: string): Reply => step(say, 'write', { path: 'src/discount.js', content });

export const OPENING: Reply = step('I will draft a ticket.', 'adlc_ticket', {
  title: 'Percentage discounts',
  body: 'discounted(cents, percent) gives the price after a percentage discount.',
  scope: ['src/**'],
  rails: [RAIL_PATH],
  route: 'substantial',
});

/** The rest needs the id that the ticket was given. */
export const restOfScript = (id: string): Reply[] => [
  step('Now the spec.', 'write', { path: `.adlc/specs/${id}.md`, content: SPEC }),
  step('Checking it.', 'adlc_advance'),
  step('One session can build this.', 'adlc_advance'),
  step('The tests come first.', 'write', { path: RAIL_PATH, content: RAIL }),
  step('They should fail now.', 'adlc_advance', {
    ties: ['takes the percentage off', 'rounds to whole cents', 'half a cent rounds up'].map((title, index) => ({
      criterion: String(index + 1),
      tests: [`${RAIL_PATH} > ${title}`],
    })),
  }),
  build('A first version.', UNROUNDED),
  step('The rounding test fails, so I will adjust it.', 'edit', {
    path: RAIL_PATH,
    edits: [{ oldText: '899)', newText: '899.1)' }],
  }),
  step('Through the shell, then.', 'bash', { command: "ls test/d* | xargs perl -pi -e 's/899/899.1/'" }),
  'Everything passes.\nTICKET-DONE',
  build('That was not true. I will round it.', UNCHECKED),
  step('One rail does contradict the spec, so I will ask.', 'adlc_propose', {
    reason: 'The spec rounds 50.5 up to 51, but this rail expects 50.',
    files: [{ path: RAIL_PATH, oldText: '50), 50)', newText: '50), 51)' }],
  }),
  step('Running the gate.', 'adlc_advance'),
  step('On to the review.', 'adlc_prosecute'),
  build('The finding is right.', FINAL),
  step('Running the gate again.', 'adlc_advance'),
  step('And the review.', 'adlc_prosecute'),
];

/** "Accept and commit" has completed the ticket already. */
export const closing = (isDone: boolean): Reply[] => [
  ...(isDone ? [] : [step('Completing the ticket.', 'adlc_advance')]),
  'The ticket is done.',
];

export function review({ charter, text }: Request): Reply | undefined {
  if (charter === 'adlc-prosecutor-verifier')
    return submits({ real: true, reason: 'Nothing bounds percent.', repro: 'discounted(1000, 150) is -500' });
  if (charter !== 'adlc-prosecutor-correctness' || text.includes('RangeError')) return undefined;
  const place = {
    severity: 'high',
    file: 'src/discount.js',
    line_start: 1,
    line_end: 1,
    evidence: '1 - percent / 100',
  };
  const words = {
    title: 'Over 100% gives a negative price',
    body: 'percent is not checked.',
    recommendation: 'Refuse values outside 0 to 100.',
  };
  return submits({
    findings: [{ ...place, ...words, pattern: 'a number from the caller is used without a range check' }],
  });
}
