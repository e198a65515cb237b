import { randomBytes } from 'node:crypto';

const CROCKFORD = '0123456789ABCDEFGHJKMNPQRSTVWXYZ';

export function ulid(): string {
  const time = [...Date.now().toString(32).padStart(10, '0')].map((digit) => Number.parseInt(digit, 32));
  return [...time, ...randomBytes(16)].map((value) => CROCKFORD[value % 32]).join('');
}
