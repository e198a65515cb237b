// Which arguments of which programs name files that get written. A test checks every rule's examples.

export type Effect =
  /** Opens the file, following a symlink. */
  | 'write'
  /** The same, but changes nothing if the file exists. */
  | 'create'
  /** Rewrites a file only if it exists. */
  | 'alter'
  | 'remove'
  /** Sources first, the destination last. */
  | 'copy'
  | 'move'
  | 'link';

export interface ShellRule {
  readonly id: string;
  readonly programs: RegExp;
  readonly effect: Effect;
  /** Flags whose value is the next word. */
  readonly valueFlags?: RegExp;
  /** The rule applies only with such a flag. */
  readonly when?: RegExp;
  /** With such a flag nothing is written, or the rule cannot tell what. */
  readonly unless?: RegExp;
  /** The first operand is no file, unless a flag like this supplied it. */
  readonly leadingOperandUnless?: RegExp;
  /** Only words like this name files; the first group is the path. */
  readonly pathIn?: RegExp;
  /** The file is the value of this flag. */
  readonly pathFlag?: RegExp;
  /** The program runs code, and these patterns find a literal path in a call that writes. */
  readonly code?: { readonly flag: RegExp; readonly comment: string; readonly calls: readonly RegExp[] };
  /** Commands that must be found to change the file `f`, and commands that must not. */
  readonly examples: { readonly changes: readonly string[]; readonly spares: readonly string[] };
}

const PATH = String.raw`\s*(?<quote>['"])(?<path>[^'"\\$\n]+)\k<quote>\s*`;
const call = (before: string, after = '[,)]'): RegExp => new RegExp(before + PATH + after, 'y');

export const RULES: readonly ShellRule[] = [
  {
    id: 'redirect',
    programs: /^>$/,
    effect: 'write',
    examples: {
      changes: [
        'echo x > f',
        'echo x >> ./f',
        'ls &> f',
        '{ ls; } 2> f',
        'cd d && ls > ../f',
        'n=f; ls > "$n"',
        "bash -c 'ls > f'",
        'echo $(ls > f)',
        'for n in g f; do ls > $n; done',
      ],
      spares: [
        'cat < f',
        'echo "> f"',
        "cat <<'E'\nls > f\nE",
        'ls > "$unknown"',
        '(cd d && ls > f)',
        'cd "$(mktemp -d)" && ls > f',
        '[ -f f ] || ls > f',
        'g() { ls > f; }',
        '[[ a > f ]]',
      ],
    },
  },
  {
    id: 'tee',
    programs: /^(tee|sponge)$/,
    effect: 'write',
    examples: { changes: ['ls | tee -a g f', 'ls | sudo tee f'], spares: ['tee g < f'] },
  },
  {
    id: 'touch',
    programs: /^touch$/,
    effect: 'create',
    valueFlags: /^(-[rdt]|--reference|--date)$/,
    unless: /^(-c|--no-create)$/,
    examples: { changes: ['touch f'], spares: ['touch -r f g'] },
  },
  {
    id: 'truncate',
    programs: /^truncate$/,
    effect: 'write',
    valueFlags: /^(-[sr]|--size|--reference)$/,
    examples: { changes: ['truncate -s 0 f'], spares: ['truncate -r f g'] },
  },
  {
    id: 'dd',
    programs: /^dd$/,
    effect: 'write',
    pathIn: /^of=(.+)/,
    examples: { changes: ['dd if=g of=f'], spares: ['dd if=f of=g'] },
  },
  {
    id: 'remove',
    programs: /^(rm|unlink|shred)$/,
    effect: 'remove',
    valueFlags: /^-[ns]$/,
    examples: {
      changes: ['rm -f -- f', 'rm {g,f}', 'timeout 5 env A=1 /bin/rm f', 'eval rm f'],
      spares: ['echo rm f', 'command -v rm f', 'rm --help f', 'rm() { :; }; rm f'],
    },
  },
  {
    id: 'move',
    programs: /^mv$/,
    effect: 'move',
    valueFlags: /^(-[tS]|--target-directory|--suffix)$/,
    unless: /^(-[a-z]*[ni]|--no-clobber)/,
    examples: { changes: ['mv f g', 'mv g f', 'mv -t d f'], spares: ['mv g d', 'mv -n g f'] },
  },
  {
    id: 'copy',
    programs: /^(cp|install)$/,
    effect: 'copy',
    valueFlags: /^(-[tSmog]|--target-directory|--suffix|--mode)$/,
    unless: /^(-[a-z]*[niud]|--no-clobber|--update|--parents|--directory)/,
    examples: {
      changes: ['cp g f', 'cp d/f .', 'cp -t . d/f', 'install -m 644 g f'],
      spares: ['cp f g', 'cp f d', 'cp -t d f', 'cp f "$unknown"'],
    },
  },
  {
    id: 'link',
    programs: /^ln$/,
    effect: 'link',
    valueFlags: /^(-[tS]|--target-directory|--suffix)$/,
    examples: { changes: ['ln -sf g f'], spares: ['ln -s f g'] },
  },
  {
    id: 'chmod',
    programs: /^chmod$/,
    effect: 'alter',
    leadingOperandUnless: /^(--reference|-[rwx]+$)/,
    examples: { changes: ['chmod 000 f', 'chmod -w f'], spares: ['chmod --reference=f g'] },
  },
  {
    id: 'sed-in-place',
    programs: /^g?sed$/,
    effect: 'alter',
    when: /^(-[Ernsuz]*i|--in-place)/,
    valueFlags: /^(-[Ernsuz]*[efl]|--expression|--file)$/,
    leadingOperandUnless: /^(-[Ernsuz]*[ef]|--expression|--file)/,
    examples: {
      changes: ['sed -i s/a/b/ f', 'sed -E -i.bak -e s/a/b/ f'],
      spares: ['sed s/a/b/ f', 'sed -n 1p f', 'sed -i -f f g', 'sed -i f g'],
    },
  },
  {
    id: 'script-in-place',
    programs: /^(perl|ruby)$/,
    effect: 'alter',
    when: /^-[0-9lnpaw]*i/,
    valueFlags: /^(-[0-9lnpaw]*[eE]|-[IMr])$/,
    leadingOperandUnless: /^-[0-9lnpaw]*[eE]$/,
    examples: {
      changes: ['perl -pi -e s/a/b/ f', 'perl -i.bak -pe s/a/b/ f'],
      spares: ['perl -ne print f', 'perl -Mstrict -e 1 f', 'perl -i f g'],
    },
  },
  {
    id: 'output-flag',
    programs: /^(sort|curl)$/,
    effect: 'write',
    pathFlag: /^(-o|--output)$/,
    unless: /^--output-dir/,
    examples: { changes: ['sort -o f g', 'sort --output=f g'], spares: ['sort f', 'sort -o g f'] },
  },
  {
    id: 'node-write',
    programs: /^(node|bun|tsx)$/,
    effect: 'write',
    code: {
      flag: /^(-e|-p|--eval|--print)$/,
      comment: '//',
      calls: [call(String.raw`\b(?:(?:writeFile|appendFile|truncate|unlink)(?:Sync)?|rmSync|createWriteStream)\(`)],
    },
    examples: {
      changes: [`node -e "require('fs').writeFileSync('f', '')"`],
      spares: [
        `node -e "fs.readFileSync('f')"`,
        `node -e "fs.writeFileSync('f' + 'g', '')"`,
        `node -e 'console.log("writeFileSync(\\"f\\", 1)")'`,
        `node -e "process.chdir('d'); fs.rmSync('f')"`,
      ],
    },
  },
  {
    id: 'python-write',
    programs: /^python[\d.]*$/,
    effect: 'write',
    code: {
      flag: /^-c$/,
      comment: '#',
      calls: [
        call(String.raw`(?<!\.)\bopen\(`, String.raw`,\s*(?:mode\s*=\s*)?['"](?:[wax]|r\+)`),
        call(String.raw`\bPath\(`, String.raw`\)\.(?:write_text|write_bytes|unlink)\(`),
        call(String.raw`\bos\.(?:remove|unlink)\(`),
      ],
    },
    examples: {
      changes: [`python3 -c "open('f', 'w')"`, "python3 - <<'E'\nPath('f').write_text('')\nE"],
      spares: [
        `python3 -c "open('f').read()"`,
        `python3 -c "open('f', 'r')"`,
        `python3 -c "# open('f', 'w')"`,
        "python3 tool.py <<'E'\nopen('f', 'w')\nE",
      ],
    },
  },
];
