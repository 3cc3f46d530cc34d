// npm runs this before any dependency is compiled, so a missing tool gets one message and not node-gyp's log.
import { checkBuildTools } from "./build-native.js";
import { main } from "./run.js";

await main(checkBuildTools);
