// vitest does not export its main class, so a line is added to the module that defines it.
const HANDOVER = '\n;globalThis[Symbol.for("adlc-pi.vitest")]?.(Vitest);\n';

function expose(url, loaded) {
  if (!/\/vitest\/dist\//.test(url) || loaded.format !== 'module') return loaded;
  const source = Buffer.from(loaded.source).toString();
  return /^(class Vitest|(var|let) Vitest = class)\b/m.test(source) ? { ...loaded, source: source + HANDOVER } : loaded;
}

exports.expose = expose;
exports.load = async (url, context, next) => expose(url, await next(url, context));
