import assert from "node:assert/strict";
import { execSync } from "node:child_process";
import { after, before, test } from "node:test";
import { chromium } from "playwright-core";
import { Cluster } from "./cluster.js";

const hostile = `<img/src=x/onerror=alert(1)><script>alert(2)</script>"'&amp;`;
let cluster, browser, admin;

const podSpec = (image) => ({ containers: [{ name: "app", image, resources: { requests: { cpu: "10m" } } }] });
const addNamespace = (name) => cluster.send("POST", "/api/v1/namespaces", { metadata: { name } });
const addDeployment = (namespace, name, replicas, image = "app") =>
  cluster.send("POST", `/apis/apps/v1/namespaces/${namespace}/deployments`, {
    metadata: { name },
    spec: { replicas, selector: { matchLabels: { name } }, template: { metadata: { labels: { name }, annotations: { "sim.proa/cpu": "7m" } }, spec: podSpec(image) } },
  });

before(async () => {
  cluster = new Cluster(3);
  await addNamespace("many");
  await addDeployment("many", "crowd", 200);
  admin = await cluster.ui();
  browser = await chromium.launch({ executablePath: execSync("command -v chromium", { encoding: "utf8" }).trim() });
});

after(async () => {
  await browser?.close();
  cluster?.stop();
});

/** Opens a page that fails its test if it throws, breaks its policy, shows an alert or asks another origin. */
async function open(t, url, route) {
  const page = await browser.newPage({ viewport: { width: 1440, height: 900 }, colorScheme: "light" });
  const faults = [];
  page.setDefaultTimeout(30_000);
  page.on("pageerror", (error) => faults.push(error.message));
  page.on("dialog", (dialog) => faults.push(dialog.message()));
  page.on("console", (line) => line.text().startsWith("Failed to load resource") || faults.push(line.text()));
  page.on("request", (request) => new URL(request.url()).origin === new URL(url).origin || faults.push(request.url()));
  t.after(async () => {
    await page.close();
    assert.deepEqual(faults, []);
  });
  page.go = (route) => page.evaluate((route) => (location.hash = route), route);
  page.shows = (selector, hasText) => page.locator(selector, { hasText }).first().waitFor();
  page.lacks = (selector, hasText) => page.locator(selector, { hasText }).first().waitFor({ state: "detached" });
  await page.goto(url);
  if (route) await page.go(route);
  return page;
}

test("it needs the token, and takes that out of the address", async (t) => {
  const [bare, token] = admin.url.split("#token=");
  const page = await open(t, bare);
  await page.shows("h1", "needs its token");
  const refused = page.waitForResponse((response) => response.status() === 401);
  await page.go("token=wrong");
  await refused;
  await page.go(`token=${token}`);
  await page.shows(".connection", "Live");
  assert.equal(page.url(), `${bare}#/overview`);
  await page.reload();
  await page.shows(".tile", "3 / 3 ready");
});

test("it follows a rollout that goes wrong, and its repair", async (t) => {
  const page = await open(t, admin.url, "/workloads?ns=shop");
  await page.shows(".list", "There are no workloads");
  await addNamespace("shop");
  await addDeployment("shop", "web", 2);
  await page.shows(".row", /web.*Available.*2 \/ 2 ready/);
  const roll = (image) => cluster.send("PATCH", "/apis/apps/v1/namespaces/shop/deployments/web", { spec: { template: { spec: podSpec(image) } } });
  await roll("none.invalid/app");
  await page.shows(".row", /Rolling out.*2 old/);
  await page.shows(".row[aria-level='2']", /Revision 2.*Unavailable/);
  await page.shows(".row[aria-level='3']", /ErrImagePull|ImagePullBackOff/);
  await page.getByRole("link", { name: "Problems" }).click();
  await page.shows(".problem", /ImagePull.*deployment\/web.*kubectl/);
  await roll("app");
  await page.shows(".well", "No problem found");
  await page.getByRole("link", { name: "Events" }).click();
  await page.shows(".row", "Scaled down");
  await page.shows(".bars i");
});

test("it works by keyboard, on a list of which only a part exists", async (t) => {
  const page = await open(t, admin.url);
  const press = async (...keys) => {
    for (const key of keys) await page.keyboard.press(key);
  };
  await page.shows(".connection", "Live");
  await press("n", "m", "Escape", "4");
  assert.match(page.url(), /#\/pods\?ns=many$/);
  await page.shows(".list[aria-rowcount='201']:focus");
  assert.ok((await page.locator(".row").count()) < 50);
  await press("End", "k");
  await page.shows("#cursor[aria-rowindex='200']");
  const name = await page.locator("#cursor .name").textContent();
  await press("/");
  await page.keyboard.type(name);
  await page.shows(".list[aria-rowcount='2']");
  await press("Enter", "Enter", "y");
  await page.shows(".drawer pre", `name: ${name}`);
  await press("e");
  await page.shows(".drawer .feed", "Scheduled");
  await page.goBack();
  await page.lacks(".drawer");

  await press("5", "j", "ArrowRight", "j");
  await page.shows("#cursor[aria-level='2']", "crowd-");
  await press("ArrowLeft", "ArrowLeft", "Enter");
  await page.shows(".drawer h2", "sim-1");
  await page.shows(".list[aria-rowcount='4']");
  await press("Escape", "!");
  await page.shows(".list:focus", "No node matches");

  await press("?");
  await page.shows("dialog[open]", "Keyboard shortcuts");
  await press("Escape");
  await page.lacks("dialog[open]");
});

test("its theme is the system's until it is toggled", async (t) => {
  const page = await open(t, admin.url);
  const isDark = () => page.evaluate(() => getComputedStyle(document.body).backgroundColor.match(/\d+/)[0] < 128);
  assert.equal(await isDark(), false);
  await page.emulateMedia({ colorScheme: "dark" });
  assert.equal(await isDark(), true);
  await page.keyboard.press("t");
  await page.reload();
  assert.equal(await isDark(), false);
});

test("the cluster's text stays text", async (t) => {
  await addNamespace("odd");
  await cluster.send("POST", "/api/v1/namespaces/odd/pods", { metadata: { name: "odd", annotations: { note: hostile } }, spec: podSpec(`none.invalid/${hostile}`) });
  await cluster.send("POST", "/api/v1/namespaces/odd/events", {
    metadata: { name: "odd" },
    involvedObject: { kind: hostile, namespace: "odd", name: `javascript:alert(3)//${hostile}` },
    type: "Warning",
    reason: hostile,
    message: hostile,
  });
  const role = "<img src=x onerror=alert(4)>#&?";
  await cluster.send("POST", "/apis/rbac.authorization.k8s.io/v1/clusterroles", { metadata: { name: role } });
  const relay = await cluster.relay();
  const page = await open(t, (await cluster.ui("--server", relay.url)).url);
  const staysText = async (selector, text = hostile) => {
    await page.shows(selector, text);
    assert.equal(await page.locator("#app script, #app img:not([src='icon.svg']), #app a:not([href^='#/'])").count(), 0);
  };
  for (const [route, selector, text] of [
    ["/overview?ns=odd", ".feed"],
    ["/problems?ns=odd", ".problem"],
    ["/events?ns=odd", ".row"],
    ["/pods?open=Pod/odd/odd", ".drawer .lines"],
    ["/pods?open=Pod/odd/odd&tab=yaml", ".drawer .yaml pre", `note: ${hostile}`],
    [`/pods?open=ClusterRole//${encodeURIComponent(role)}&tab=yaml`, ".drawer .yaml pre", role],
    ["/pods?open=Pod/odd/odd&tab=logs", ".controls", "Following"],
  ]) {
    await page.go(route);
    await staysText(selector, text);
  }
  relay.logs.at(-1).write(`\x1b[31m${hostile}\x1b[0m\n`);
  await staysText(".tail");
  await page.evaluate(() => {
    const text = document.querySelector(".tail pre").firstChild;
    getSelection().setBaseAndExtent(text, 0, text, 4);
  });
  relay.logs.at(-1).write("10%\r\x1b[2K90%\r\n");
  await page.shows(".tail", "90%");
  assert.equal(await page.locator(".tail").textContent(), `${hostile}\n10%\n90%\n`);
  assert.equal(await page.evaluate(() => String(getSelection())), hostile.slice(0, 4));
});

test("a log opens on the container that matters, scrolls by keyboard, and outlives its stream", async (t) => {
  const annotations = { "kubectl.kubernetes.io/default-container": "app" };
  await cluster.send("POST", "/api/v1/namespaces/default/pods", { metadata: { name: "talker", annotations }, spec: { containers: ["proxy", "app"].map((name) => ({ name, image: "app" })) } });
  const relay = await cluster.relay();
  const page = await open(t, (await cluster.ui("--server", relay.url)).url);
  await page.go("/pods?open=Pod/default/talker");
  await page.shows(".drawer header", "Running");
  await page.keyboard.press("l");
  await page.shows(".controls", "Following");
  assert.match(relay.logs.at(-1).req.url, /container=app/);
  relay.logs.at(-1).write("line\n".repeat(300));
  await page.shows(".tail", "line");
  await page.keyboard.press("PageUp");
  await page.waitForFunction(() => document.querySelector(".tail").scrollTop < 0);
  relay.logs.at(-1).destroy();
  await page.shows(".controls", "Reconnecting");
  await page.shows(".controls", "Following");
});

test("a Secret's values do not reach it", async (t) => {
  const value = "hunter2-hunter2";
  const annotations = { "kubectl.kubernetes.io/last-applied-configuration": value };
  await cluster.send("POST", "/api/v1/namespaces/default/secrets", { metadata: { name: "key", annotations }, stringData: { password: value } });
  const page = await open(t, admin.url);
  const answers = ["why", "object"].map((path) => page.waitForResponse(`**/api/${path}?*`).then((response) => response.text()));
  await page.go("/pods?open=Secret/default/key");
  for (const text of await Promise.all(answers)) {
    assert.match(text, /key/);
    assert.ok(!text.includes(value) && !text.includes(btoa(value)), text);
  }
  await page.keyboard.press("y");
  await page.shows(".drawer pre", "values are never read");
});

test("a user of one namespace gets that, and is told of the rest", async (t) => {
  await addNamespace("team");
  await addDeployment("team", "ours", 1, "none.invalid/app");
  await cluster.send("POST", "/apis/rbac.authorization.k8s.io/v1/namespaces/team/rolebindings", {
    metadata: { name: "jo" },
    roleRef: { kind: "ClusterRole", name: "view" },
    subjects: [{ kind: "User", name: "jo" }],
  });
  const page = await open(t, (await cluster.ui("--as", "jo", "-n", "team")).url);
  await page.shows(".notice", /may not list Namespaces and Nodes.*namespace team alone/);
  await page.shows(".tile", /Nodes.*not known/);
  await page.shows(".briefs", "deployment/ours");
  await page.go("/pods");
  await page.shows(".list[aria-rowcount='2']", "ours-");
  await page.go("/pods?ns=many");
  await page.shows(".list", "Only the namespace team is read");
  await page.go("/nodes");
  await page.shows(".list", /Not known.*forbidden/);
});

test("it says when the cluster or its own server is lost, and recovers", async (t) => {
  const relay = await cluster.relay();
  const { url, child } = await cluster.ui("--server", relay.url);
  const page = await open(t, url, "/workloads");
  await page.shows(".connection", "Live");
  relay.down = true;
  relay.cut();
  await page.shows(".notice", "The cluster cannot be read");
  await page.shows(".row", "crowd");
  await addDeployment("default", "meanwhile", 1);
  relay.down = false;
  await page.shows(".row", "meanwhile");
  await page.lacks(".notice");
  child.kill();
  await page.shows(".notice", "proa ui does not answer");
});

// Last, since a Pod has no metrics for its first ten seconds.
test("it plots usage against requests", async (t) => {
  const page = await open(t, admin.url, "/workloads?open=Deployment/many/crowd");
  await page.shows(".drawer .plot.cpu", /1\.4 cores in use.*2 requested/);
  assert.equal(await page.locator(".drawer .plot .point").count(), 2);
});
