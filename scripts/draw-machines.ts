// Writes the diagrams and the state table into docs/, from the machines themselves.
import { renderMermaidSVG } from 'beautiful-mermaid';
import { requireText, writeAtomic } from '../src/repo/files.ts';
import { packagePath } from '../src/repo/package.ts';
import { type Diagram, mermaidOf, stateTable } from '../ui/diagrams.ts';

const PAGE = 'docs/machine.md';
const COLOURS = {
  bg: '#ffffff',
  fg: '#24292f',
  line: '#8c959f',
  accent: '#57606a',
  muted: '#57606a',
  surface: '#f6f8fa',
  border: '#8c959f',
};

/** An image in a README can load no font, and not every viewer knows CSS variables, so both are written out. */
function standalone(svg: string): string {
  const { bg, fg, line, accent, muted, surface, border } = COLOURS;
  const colourOf = (name: string): string =>
    /^(bg|_group-fill)$/.test(name)
      ? bg
      : /text-|muted/.test(name)
        ? muted
        : /fill|hdr/.test(name)
          ? surface
          : /stroke/.test(name)
            ? border
            : /arrow/.test(name)
              ? accent
              : /line/.test(name)
                ? line
                : fg;
  return svg
    .replace(
      /<style>[\s\S]*?<\/style>/,
      `<style>text { font-family: system-ui, sans-serif; }</style>\n<rect width="100%" height="100%" fill="${bg}"/>`,
    )
    .replace(/var\(--([\w-]+)\)/g, (_, name) => colourOf(name));
}

/** The ways back were laid out forwards, as dotted lines. */
const withWaysBackTurned = (svg: string): string =>
  svg.replace(/<polyline[^>]*data-style="dotted"[^>]*>/g, (line) =>
    line.replace(/points="([^"]*)"/, (_, points: string) => `points="${points.split(' ').reverse().join(' ')}"`),
  );

/** Each generated file's path, and what it should hold. */
export function drawings(): Record<string, string> {
  const page = requireText(packagePath(PAGE)).replace(
    /(<!-- generated: (\w+) -->\n)[\s\S]*?(<!-- end -->)/g,
    (_, start, name: Diagram | 'table', end) => {
      return `${start}${name === 'table' ? stateTable() : `\`\`\`mermaid\n${mermaidOf(name)}\n\`\`\``}\n${end}`;
    },
  );
  return {
    [PAGE]: page,
    'docs/lifecycle.svg': `${standalone(withWaysBackTurned(renderMermaidSVG(mermaidOf('lifecycle', undefined, true), COLOURS)))}\n`,
  };
}

if (import.meta.main) for (const [path, content] of Object.entries(drawings())) writeAtomic(packagePath(path), content);
