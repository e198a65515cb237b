// What a ticket allows.
import { isStrings } from '../repo/json.ts';
import { bodyOf, type Ticket } from './ticket.ts';

/** The toolkit's markers, in its order, and then ours. */
export const MARKERS = [
  '.skip(',
  '.only(',
  'xfail',
  '@ts-ignore',
  '@ts-expect-error',
  'eslint-disable',
  '# noqa',
  '#[ignore]',
  '@ts-nocheck',
  'biome-ignore',
  'oxlint-disable',
  '# type: ignore',
  'pytest.mark.skip',
  't.Skip(',
  '@Disabled',
  '//nolint',
] as const;
export type Marker = (typeof MARKERS)[number];

export function allowedMarkers(ticket: Ticket): Marker[] {
  const listed = isStrings(ticket.allowedSuppressions) ? ticket.allowedSuppressions : [];
  const body = bodyOf(ticket);
  return MARKERS.filter((marker) => listed.includes(marker) || body.includes(`allow-suppression: ${marker}`));
}

export interface Terms {
  readonly scope: readonly string[];
  readonly rails: readonly string[];
  readonly markers: readonly string[];
}

export const termsOf = (ticket: Ticket): Terms => ({
  scope: ticket.scope ?? [],
  rails: ticket.rails ?? [],
  markers: allowedMarkers(ticket),
});

export function loosenings(before: Terms, after: Terms): string[] {
  const without = (list: readonly string[], other: readonly string[]): string[] =>
    list.filter((item) => !other.includes(item));
  const wasScoped = before.scope.length > 0;
  return [
    ...without(before.rails, after.rails).map((glob) => `removes the rail ${glob}`),
    ...(wasScoped ? without(after.scope, before.scope) : []).map((glob) => `adds ${glob} to the scope`),
    ...(wasScoped && after.scope.length === 0 ? ['empties the scope, which allows every file'] : []),
    ...without(after.markers, before.markers).map((marker) => `allows the marker ${marker}`),
  ];
}
