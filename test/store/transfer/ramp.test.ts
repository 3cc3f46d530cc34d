import { expect, it } from "vitest";
import { deferred } from "../../../runtime/deferred.js";
import { ramp } from "../../../store/transfer/ramp.js";

it("starts one task at once, and the others although that one never ends", async () => {
  const inTurn = ramp();
  const stalled = deferred();
  const started = [];
  const start = (name, result) =>
    inTurn(() => {
      started.push(name);
      return result();
    });
  const first = start("first", () => stalled.promise);
  expect(started).toEqual(["first"]);
  await expect(start("failing", () => Promise.reject(new Error("lost")))).rejects.toThrow("lost");
  expect(await start("last", async () => 3)).toBe(3);
  stalled.resolve(1);
  expect(await first).toBe(1);
});
