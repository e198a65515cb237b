// Which tickets and paths carry a high risk.

import { LEGACY_STORE, matchesToolkitGlob, POINTER, ROOT_LEDGER, SHARDED_STORE } from '../repo/index.ts';

export interface Risk {
  readonly tier: 'high' | 'normal';
  readonly signals: readonly string[];
}

export function riskOf(ticket: Readonly<Record<string, unknown>>): Risk {
  const { scope, rails, category } = ticket;
  const globs = [scope, rails].flatMap((list) => (Array.isArray(list) ? list.map(String) : []));
  const reaches = (...paths: string[]): boolean =>
    globs.some((glob) => paths.some((path) => matchesToolkitGlob(glob, path)));
  const fired = {
    'declared-risk-high': ticket.risk === 'high',
    'external-system-effect': ticket.external === true,
    'mutates-identity': ticket.mutatesIdentity === true,
    'malformed-scope': scope !== undefined && !Array.isArray(scope),
    'malformed-rails': rails !== undefined && !Array.isArray(rails),
    'mutates-manifest': reaches(ROOT_LEDGER),
    'touches-trust-root': reaches(LEGACY_STORE, `${SHARDED_STORE}/**`, POINTER),
    [`high-risk-category:${category}`]: category === 'contract' || category === 'architecture',
  };
  const signals = Object.keys(fired).filter((signal) => fired[signal]);
  return { tier: signals.length > 0 ? 'high' : 'normal', signals };
}

const dirs = (names: string): string[] => names.split(' ').map((name) => `**/${name}/**`);
const named = (names: string): string[] => names.split(' ').map((name) => `**/${name}`);

/** The first match wins. */
const CATEGORIES: Readonly<Record<string, readonly string[]>> = {
  'auth-trust-boundary': dirs('auth authn authz oauth sso session login permissions rbac acl'),
  'security-control-deny-path': [
    ...named('*guard* *validator*'),
    ...dirs('sandbox sandboxes middleware'),
    ...named('*deny-path* *policy*'),
    ...dirs('policies'),
  ],
  secrets: [
    ...named('.env .env.* *.pem *.key *.p12 *.pfx'),
    ...dirs('secrets secret'),
    ...named('*credentials*'),
    ...dirs('vault'),
  ],
  'data-loss-destructive': named('*delete* *destroy* *purge* *truncate* *wipe* *irreversible*'),
  'schema-migration': [...dirs('migrations migrate'), ...named('*.sql schema.* *.prisma')],
  'ci-cd-supply-chain': [
    ...named('Dockerfile Dockerfile.* docker-compose*.yml package.json package-lock.json pnpm-lock.yaml yarn.lock'),
    ...named('requirements*.txt Gemfile* go.sum go.mod Cargo.lock'),
    '.github/workflows/**',
    '.circleci/**',
    '.gitlab-ci.yml',
  ],
};

/** A quick test that rules out most paths before any glob is tried: it finds the first word of any pattern. */
const ANY_WORD = new RegExp(
  Object.values(CATEGORIES)
    .flatMap((patterns) => patterns.map((pattern) => /\w+/.exec(pattern)?.[0]))
    .join('|'),
);

export function riskCategoryOf(path: string): { tier: string; pattern: string } | null {
  if (!ANY_WORD.test(path)) return null;
  for (const [tier, patterns] of Object.entries(CATEGORIES)) {
    const pattern = patterns.find((candidate) => matchesToolkitGlob(candidate, path));
    if (pattern) return { tier, pattern };
  }
  return null;
}
