// Bundles each page's modules into the Python package that serves it.
// Usage: node build.js [--check] [report] [app]

import { existsSync, mkdirSync, readFileSync, writeFileSync } from "node:fs";
import { dirname } from "node:path";
import { fileURLToPath } from "node:url";
import { parseArgs } from "node:util";
import { buildSync } from "esbuild";

const FOLDERS = {
  report: "../analyzer/perfboard_analyzer/report/html/static",
  app: "../client/perfboard/ui/static",
};

const { values, positionals } = parseArgs({
  options: { check: { type: "boolean" } },
  allowPositionals: true,
});

for (const page of positionals.length ? positionals : Object.keys(FOLDERS)) {
  const { outputFiles } = buildSync({
    absWorkingDir: dirname(fileURLToPath(import.meta.url)),
    entryPoints: { [page]: `src/${page}/main.ts` },
    outdir: FOLDERS[page],
    banner: { js: "/* Built from web/ by `make web`. */" },
    bundle: true,
    minify: true,
    lineLimit: 200,
    target: ["chrome105", "firefox115", "safari16"],
    write: false,
  });
  for (const { path, text } of outputFiles) {
    if (existsSync(path) && readFileSync(path, "utf8") === text) continue;
    if (values.check) {
      console.error(`${path} is not what its source builds. Run \`make web\` and commit it.`);
      process.exitCode = 1;
    } else {
      mkdirSync(dirname(path), { recursive: true });
      writeFileSync(path, text);
    }
  }
}
