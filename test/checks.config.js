import { defineConfig } from "vitest/config";

// The tests that are too long for `npm test`. Each has a command of its own in package.json.
export default defineConfig({
  test: {
    include: ["test/**/*.check.ts"],
    reporters: "verbose",
    fileParallelism: false,
    testTimeout: 1_800_000,
    hookTimeout: 1_800_000,
  },
});
