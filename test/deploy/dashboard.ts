import { readFileSync } from "node:fs";
import { packagePath } from "../../store/package-root.js";

const { panels } = JSON.parse(readFileSync(packagePath("deploy/chart/dashboard.json"), "utf8"));

/** The PromQL of every panel, with Grafana's variables in it. */
export const QUERIES = panels.flatMap(({ targets }) => targets.map(({ expr }) => expr));
