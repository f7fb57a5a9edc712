// Makes internal/ui/dist, which is committed so that building Proa needs no Node.js.
// With --check it only says whether that is current.

import { readFileSync } from "node:fs";
import { fileURLToPath } from "node:url";
import { build } from "esbuild";

const check = process.argv.includes("--check");
const { outputFiles = [] } = await build({
  absWorkingDir: fileURLToPath(new URL("../../internal/ui", import.meta.url)),
  entryPoints: ["web/main.ts", "web/style.css", "web/index.html", "web/icon.svg"],
  loader: { ".html": "copy", ".svg": "copy" },
  outdir: "dist",
  format: "esm",
  bundle: true,
  minify: true,
  lineLimit: 200,
  write: !check,
});
for (const { path, contents } of outputFiles) {
  if (!readFileSync(path).equals(contents)) {
    console.error(`${path} is out of date: run \`npm run bundle\` in test/ui`);
    process.exitCode = 1;
  }
}
