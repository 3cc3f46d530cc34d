import type { Recipe } from "../schemas/recipe.js";
import type { ProcessDefaults } from "./agent/process.js";

const BASE_ENV = { PATH: "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin", LANG: "C.UTF-8" };

/** How programs start in a snapshot whose root link has this recipe. */
export function imageDefaults(rootRecipe: Recipe): ProcessDefaults {
  const image = rootRecipe.find((step) => step.kind === "image");
  const variables = (image?.env ?? []).flatMap((entry) => {
    const at = entry.indexOf("=");
    return at > 0 ? [[entry.slice(0, at), entry.slice(at + 1)]] : [];
  });
  return { env: { ...BASE_ENV, ...Object.fromEntries(variables) }, cwd: image?.workdir, user: image?.user };
}
