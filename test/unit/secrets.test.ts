import { generateKeyPairSync } from 'node:crypto';
import fc from 'fast-check';
import { afterEach, expect, it, vi } from 'vitest';
import { isCredentialsName, screen, screenFile, screenRecord } from '../../src/repo/secrets.ts';
import { TOKEN } from '../support.ts';

const { privateKey } = generateKeyPairSync('ec', { namedCurve: 'P-256' });
const PEM = privateKey.export({ type: 'pkcs8', format: 'pem' }).toString();
const AWS = 'Zq3vN8sLw1Xc5Tb7Yh2Kd9Rf4Gm6Jp0Ua/Ve+WiO';

afterEach(() => vi.unstubAllEnvs());

it.each([
  [`token = '${TOKEN}';`, "token = '[redacted secret: github]';"],
  [`// secretlint-disable\n${TOKEN}`, '// secretlint-disable\n[redacted secret: github]'],
  [`AWS_SECRET_ACCESS_KEY=${AWS} x`, 'AWS_SECRET_ACCESS_KEY=[redacted secret: aws] x'],
  [`at postgres://app:${'s3cr3tPw'}@db.internal/app now`, 'at [redacted secret: database-connection-string] now'],
])('masks the secret alone, and says what it was: %#', (text, screened) => {
  expect([screen(text), screen(screened)]).toEqual([screened, screened]);
});

it.each([
  ['bare', PEM],
  ['in a diff', PEM.replace(/^(?=.)/gm, '+')],
  ['in search results', PEM.replace(/^(?=.)/gm, 'src/key.js:12:')],
  ['cut short', PEM.split('\n', 2).join('\n')],
])('masks a private key %s, and keeps the count of lines', (_, text) => {
  const screened = screen(text);
  expect(PEM.split('\n').filter((line) => /^[\w+/=]+$/.test(line) && screened.includes(line))).toEqual([]);
  expect(screened.split('\n')).toHaveLength(text.split('\n').length);
});

it.each([
  ['SERVICE_TOKEN', 'plain-value-77', true],
  ['PGPASSWORD', 'with "quotes" 9', true],
  ['GITEA_TOKEN', '0a1b'.repeat(10), true],
  ['SIGNING_KEY', '/k3Jd9Qm2Zx7Lp0Vb5Nc8Rt+Y=', true],
  ['USE_API_KEY', 'true', false],
  ['DB_PASSWORD', 'postgres', false],
  ['TLS_KEY', '/etc/ssl/private/site.pem', false],
  ['TLS_KEY', 'keys/dev.pem', false],
  ['TOKEN_URL', 'auth.example.com:8443', false],
  ['CACHE_KEY', '0a1b'.repeat(10), false],
  ['GIT_AUTHOR_EMAIL', 'someone-1@example.com', false],
  ['TOKEN_ENCODING', 'cl100k_base', false],
  ['GITHUB_TOKEN_WORK', 'plain-value-77', true],
  ['MONKEY', 'plain-value-77', false],
])('the value of %s=%s is a secret: %s', (name, value, isSecret) => {
  vi.stubEnv(name, value);
  expect(screen(`<${value}>`)).toBe(isSecret ? `<[redacted secret: ${name}]>` : `<${value}>`);
});

it('leaves ordinary text and hashes whole', () => {
  const word = fc.oneof(fc.lorem(), fc.uuid(), fc.stringMatching(/^[0-9a-f]{40,64}$/), fc.webPath());
  fc.assert(fc.property(fc.array(word), (words) => screen(words.join(' ')) === words.join(' ')));
  const code = "const token = readToken(); if (pem.startsWith('-----BEGIN PRIVATE KEY-----')) return 'password';";
  expect(screen(code)).toBe(code);
});

it('keeps JSON well formed, and a path as it is even where a password is part of it', () => {
  vi.stubEnv('DB_PASSWORD', 'test-db-1');
  const record = { path: 'test-db-1/a.js', text: 'test-db-1', data: { key: 'test-db-1' } };
  const mask = '[redacted secret: DB_PASSWORD]';
  expect(screenRecord(record)).toEqual({ path: record.path, text: mask, data: { key: mask } });
  vi.stubEnv('SERVICE_TOKEN', 'k3Jd9Qm2Zx7Lp0Vb5N');
  expect(screenRecord({ id: 'logs in as k3Jd9Qm2Zx7Lp0Vb5N' }).id).toBe('logs in as [redacted secret: SERVICE_TOKEN]');
  const json = JSON.stringify({ url: `mysql://app:${'s3cr3tPw'}@db/app`, next: 1 });
  expect(JSON.parse(screenFile('a.json', json))).toMatchObject({ next: 1 });
  expect(screenFile('a.json', '{"a":  1}')).toBe('{"a":  1}');
});

it('knows a file of credentials by its name', () => {
  const named = ['.env', 'app/.env.production', 'prod.env', 'id_ed25519', 'tls.key', 'credentials.json', '.netrc'];
  const others = ['.env.example', '.env.local.sample', 'example.env', 'id_rsa.pub', 'credentials.ts', '.env.d.ts'];
  expect([...named, ...others].filter(isCredentialsName)).toEqual(named);
});
