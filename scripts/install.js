// npm runs this after installing the dependencies. Unlike the set-up, it changes nothing outside the package.
import { main } from "./run.js";
import { buildOwnCode } from "./setup/build-native.js";

await main(buildOwnCode);
