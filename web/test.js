// Runs every src/**/*.test.ts with Node's test runner, which cannot read TypeScript itself.

import { spawnSync } from "node:child_process";
import { mkdtempSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { buildSync } from "esbuild";

const outdir = mkdtempSync(join(tmpdir(), "perfboard-web-"));
try {
  const { metafile } = buildSync({
    entryPoints: ["src/**/*.test.ts"],
    outdir,
    bundle: true,
    platform: "node",
    loader: { ".css": "empty" },
    sourcemap: "inline",
    metafile: true,
  });
  const command = ["--enable-source-maps", "--test", ...Object.keys(metafile.outputs)];
  process.exitCode = spawnSync(process.execPath, command, { stdio: "inherit" }).status ?? 1;
} finally {
  rmSync(outdir, { recursive: true });
}
