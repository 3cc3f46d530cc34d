// Writes the generated pages of the reference. It needs dist/ built. Usage: node scripts/docs.js [FOLDER]
import { writeFileSync } from "node:fs";
import { join } from "node:path";
import { referencePages } from "./docs/pages.js";
import { ROOT } from "./run.js";

const [folder = join(ROOT, "docs/reference")] = process.argv.slice(2);
for (const [name, text] of await referencePages()) writeFileSync(join(folder, name), text);
