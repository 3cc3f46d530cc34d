// Compiles whatever native code is missing. npm runs this last; run it by hand if npm was not allowed to, or
// after a change of Node.js. Unlike the set-up, it installs nothing.
import { buildNative, checkBuildTools } from "./build-native.js";
import { IS_NPMS_CLONE, main } from "./run.js";

await main(async () => {
  if (IS_NPMS_CLONE) return;
  checkBuildTools();
  await buildNative();
});
