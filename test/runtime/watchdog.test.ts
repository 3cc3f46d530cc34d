import { afterEach, beforeEach, expect, it, vi } from "vitest";
import { Watchdog } from "../../runtime/agent/watchdog.js";

const never = new Promise(() => {});
let actions;
let watchdog;

beforeEach(() => {
  vi.useFakeTimers();
  actions = { onSilence: vi.fn(), onHang: vi.fn() };
  watchdog = new Watchdog(() => 10, actions);
});
afterEach(() => vi.useRealTimers());

it("leaves an idle guest alone", async () => {
  await watchdog.during(Promise.resolve());
  vi.advanceTimersByTime(100_000);
  expect([actions.onSilence.mock.calls, actions.onHang.mock.calls]).toEqual([[], []]);
});

it("lets a command take any time while the guest answers pings", () => {
  actions.onSilence.mockImplementation(() => watchdog.feed());
  watchdog.during(never);
  vi.advanceTimersByTime(100_000);
  expect([actions.onSilence.mock.calls.length, actions.onHang.mock.calls]).toEqual([20, []]);
});

it("gives up on a killed program that does not end, though the guest answers", () => {
  actions.onSilence.mockImplementation(() => watchdog.feed());
  watchdog.during(never);
  watchdog.insistOn(never);
  vi.advanceTimersByTime(10_000);
  expect(actions.onHang.mock.calls).toEqual([[10]]);
});
