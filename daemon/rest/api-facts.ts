import { errorBodySchema } from "../../schemas/daemon-api.js";
import { API_ROOT } from "./endpoint.js";

/** What the OpenAPI document says of the API as a whole. */
export const API_FACTS = {
  root: API_ROOT,
  errorBody: errorBodySchema,
  title: "forkd daemon",
  description: [
    "Sandboxes, their commands and files, snapshots and workspaces. `forkd serve` offers this API, by default at `http://127.0.0.1:8889`, and describes it at `/v1/openapi.json`.",
    "Send bodies with `Content-Type: application/json`, and the daemon's token, if it has one, as `Authorization: Bearer TOKEN`. A missing or mistyped field gets 422. Requests from web pages are refused.",
    "A sandbox's `{id}` may also be its name, or a start of its id that no other id shares. Fields that end in `_unix` are seconds since 1970.",
    "Outside `/v1`, `/healthz` answers while the daemon lives, and `/readyz` once it takes requests; neither needs the token. `/version` gives its version, and `/metrics` is for Prometheus.",
    "The routes of forkd 0.5 work too. Its fields `per_child_netns`, `prewarm`, `live_fork`, `hugepages`, `rw` and `tap` are accepted and ignored.",
  ],
};
