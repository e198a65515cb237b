import type { Bands } from '../workspace/settings.ts';

/** Which thresholds the context's fill has reached. A missing reading reaches none, and an invalid one reaches all. */
export function bandsReached(reading: unknown, bands: Bands): Record<keyof Bands, boolean> {
  const isValid = typeof reading === 'number' && reading >= 0;
  const value = reading === undefined || reading === null ? -1 : isValid ? reading : Number.POSITIVE_INFINITY;
  return { warn: value >= bands.warn, handoff: value >= bands.handoff, hard: value >= bands.hard };
}
