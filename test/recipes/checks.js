// What `npm run test:recipes` asks of each recipe's forks. A check resolves to what it has shown.
import assert from "node:assert/strict";
import pg from "pg";
import { E2B_CHECKS } from "./e2b-checks.js";

/** The host can reach the guests, and they can reach nothing. */
const fork = (runtime, tag, n) => runtime.fork(tag, { n, network: { mode: "restricted" } });

async function shell(child, command) {
  const { stdout, stderr, exitCode } = await child.exec(["sh", "-ec", command]);
  assert.equal(exitCode, 0, String(stderr));
  return String(stdout).trim();
}

async function evaluate(child, code) {
  const answer = await child.eval(code);
  assert.equal(answer.error, null, answer.traceback ?? undefined);
  return answer;
}

const hostPort = async (child, port) => (await child.network.publish({ guest_port: port })).host_port;

async function postgres(runtime) {
  await runtime.snapshotDiff("postgres", {
    tag: "with-table",
    steps: [{ kind: "exec", command: "psql -c 'create table notes (child int, id uuid)'" }],
    network: { mode: "none" },
    profile: false,
  });
  const children = await fork(runtime, "with-table", 20);
  const clients = [];
  try {
    for (const [index, child] of children.entries()) {
      const client = new pg.Client({
        host: "127.0.0.1",
        port: await hostPort(child, 5432),
        user: "postgres",
      });
      clients.push(client);
      await client.connect();
      await client.query(`begin; insert into notes values (${index}, gen_random_uuid()); commit`);
    }
    // Only now that all have committed.
    const select = "select child, id, pg_postmaster_start_time()::text as started from notes";
    const tables = await Promise.all(clients.map(async (client) => (await client.query(select)).rows));
    assert.deepEqual(
      tables.map((rows) => rows.map(({ child }) => child)),
      children.map((_, index) => [index]),
    );
    assert.equal(new Set(tables.map(([{ id }]) => id)).size, 20);
    assert.equal(new Set(tables.map(([{ started }]) => started)).size, 1, "a server was started again");
  } finally {
    await Promise.all(clients.map((client) => client.end()));
  }
  assert.equal(await shell(children[7], "psql -Atc 'select child from notes'"), "7");
  return "20 forks of one running server each committed a row, with a UUID of its own, and saw only that";
}

async function redis(runtime) {
  const children = await fork(runtime, "redis", 3);
  for (const [index, child] of children.entries()) await shell(child, `redis-cli rpush seen ${index}`);
  for (const [index, child] of children.entries()) {
    // By the guest's outer address, which protected mode would refuse.
    assert.equal(await shell(child, "redis-cli -h forkd lrange seen 0 -1"), `${index}`);
  }
  return "3 forks each saw only their own value";
}

async function playwright(runtime) {
  const children = await fork(runtime, "playwright", 2);
  for (const [index, child] of children.entries()) {
    const { result } = await evaluate(
      child,
      `page.set_default_timeout(0)
before = page.inner_text("p")
page.set_content('<button onclick="this.textContent = 40 + ${index}">go</button>')
page.click("button")
before, page.inner_text("button"), page.screenshot(clip=dict(x=0, y=0, width=99, height=50))[1:4]`,
    );
    assert.equal(result, `('warm', '${40 + index}', b'PNG')`);
  }
  return "2 forks each found the warm page, clicked a button and took a screenshot";
}

async function workspace(runtime) {
  const [child, other] = await fork(runtime, "workspace", 2);
  const output = await shell(
    child,
    `echo $(id -un) $(sudo id -un) $PWD
echo 'int main() { return __builtin_puts("C") < 0; }' >a.c && make -s a && ./a
sed 's/"C"/"C++"/' a.c >b.cc && g++ -o b b.cc && ./b
git init -q && git add a.c && git -c user.name=dev -c user.email=dev@example.com commit -qm first && git ls-files
node -p '6 * 7' && npm --version >/dev/null`,
  );
  assert.deepEqual(output.split("\n"), ["dev root /workspace", "C", "C++", "a.c", "42"]);
  const { result } = await evaluate(other, "import os; os.getuid(), os.getcwd(), os.listdir()");
  assert.equal(result, "(1000, '/workspace', [])");
  return "one fork compiled C and C++, made a commit and ran Node.js, and another's Python saw none of it";
}

async function jupyter(runtime) {
  const children = await fork(runtime, "jupyter", 2);
  const run = async (child, code) =>
    String((await evaluate(child, `_ = kernel.execute_interactive(${JSON.stringify(code)})`)).stdout);
  for (const [index, child] of children.entries()) await run(child, `x = ${index}`);
  for (const [index, child] of children.entries()) assert.equal(await run(child, "print(x)"), `${index}\n`);
  const server = `http://127.0.0.1:${await hostPort(children[0], 8888)}`;
  assert.equal((await (await fetch(`${server}/api/kernels`)).json()).length, 1);
  assert.match(await (await fetch(`${server}/lab`)).text(), /<title>JupyterLab/);
  return "2 forks each kept their own variable in the running kernel, and JupyterLab answered the host";
}

export const CHECKS = { postgres, redis, playwright, workspace, jupyter, ...E2B_CHECKS };
