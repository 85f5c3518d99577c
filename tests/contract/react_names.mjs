// Prints the React package's names in the form of public_names.py, as the TypeScript compiler sees them.

import { readFileSync } from "node:fs";
import { createRequire } from "node:module";
import { resolve } from "node:path";

const require = createRequire(resolve("package.json"));
const ts = require("typescript");
const manifest = require("./package.json");

const entries = Object.entries(manifest.exports).map(([path, target]) => [
  manifest.name + path.slice(1),
  target.types?.replace(/dist\/(.*)\.d\.ts/, "src/$1.ts") ?? target,
]);
const { options } = ts.convertCompilerOptionsFromJson(require("./tsconfig.json").compilerOptions, ".");
const program = ts.createProgram(entries.map(([, file]) => file), { ...options, types: [] });
const checker = program.getTypeChecker();
const names = {};

/** What this package declares on a type, and not what a string or a promise has. */
function own(type) {
  const isOwn = (declaration) => !declaration.getSourceFile().fileName.includes("node_modules");
  return checker.getPropertiesOfType(checker.getNonNullableType(type)).filter((each) => each.declarations?.some(isOwn));
}

function describe(path, type, withMethods) {
  const parts = (names[path] = {});
  for (const signature of [...type.getCallSignatures(), ...type.getConstructSignatures()]) {
    signature.parameters.forEach((parameter, place) => {
      parts[`(argument ${place + 1})`] ??= place < signature.minArgumentCount;
      for (const option of own(checker.getTypeOfSymbol(parameter))) {
        parts[`${option.name} (in argument ${place + 1})`] ??= !(option.flags & ts.SymbolFlags.Optional);
      }
    });
    for (const member of own(checker.getAwaitedType(signature.getReturnType()) ?? signature.getReturnType())) {
      parts[`${member.name} (of its result)`] = false;
      if (withMethods && member.flags & ts.SymbolFlags.Method) {
        describe(`${path}().${member.name}`, checker.getTypeOfSymbol(member), false);
      }
    }
  }
}

for (const [entry, file] of entries) {
  if (file.endsWith(".css")) {
    names[entry] = Object.fromEntries(readFileSync(file, "utf8").match(/--eli-[\w-]+/g).map((name) => [name, false]));
    continue;
  }
  for (const symbol of checker.getExportsOfModule(checker.getSymbolAtLocation(program.getSourceFile(file)))) {
    describe(`${entry} ${symbol.name}`, checker.getTypeOfSymbol(symbol), true);
  }
}
console.log(JSON.stringify(names));
