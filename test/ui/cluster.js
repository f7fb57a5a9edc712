// A cluster of simulated nodes, and `proa ui` in front of it.

import { execFileSync, spawn } from "node:child_process";
import { once } from "node:events";
import { mkdtempSync, readFileSync, rmSync } from "node:fs";
import http from "node:http";
import https from "node:https";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { createInterface } from "node:readline";
import { fileURLToPath } from "node:url";

const proa = fileURLToPath(new URL("../../bin/proa", import.meta.url));

export class Cluster {
  dir = mkdtempSync(join(tmpdir(), "proa-ui-"));
  children = [];

  constructor(nodes) {
    execFileSync(proa, ["up", "--sim-nodes", String(nodes), "--in-memory", "--port", "0", "--data-dir", this.dir, "--detach"], { stdio: "pipe" });
    const config = readFileSync(join(this.dir, "kubeconfig"), "utf8");
    const field = (name) => config.match(new RegExp(`${name}: (.*)`))[1];
    const pem = (name) => Buffer.from(field(`${name}-data`), "base64");
    this.server = field("server");
    this.tls = { ca: pem("certificate-authority"), cert: pem("client-certificate"), key: pem("client-key") };
  }

  async send(method, path, body) {
    const headers = { "Content-Type": method === "PATCH" ? "application/merge-patch+json" : "application/json" };
    const [response] = await once(https.request(this.server + path, { ...this.tls, method, headers }).end(JSON.stringify(body)), "response");
    const text = Buffer.concat(await response.toArray()).toString();
    if (response.statusCode >= 300) throw new Error(`${method} ${path}: ${text}`);
  }

  /** Runs `proa ui`, and returns its address. */
  async ui(...flags) {
    const child = spawn(proa, ["ui", "--data-dir", this.dir, ...flags], { stdio: ["ignore", "pipe", "pipe"] });
    this.children.push(child);
    for await (const url of createInterface(child.stdout)) return { url, child };
    throw new Error(Buffer.concat(await child.stderr.toArray()).toString());
  }

  /**
   * Returns a server that passes reads on to the cluster, and can be taken down. Simulated
   * containers print nothing, so it answers for their logs itself.
   */
  async relay() {
    const relay = { down: false, logs: [] };
    const server = http.createServer((request, response) => {
      if (relay.down) return response.destroy();
      if (request.url.includes("/log?")) {
        relay.logs.push(response);
        return response.flushHeaders();
      }
      const onward = https.get(this.server + request.url, { ...this.tls, headers: { Accept: request.headers.accept } }, (answer) => {
        response.writeHead(answer.statusCode, answer.headers).flushHeaders();
        answer.on("error", () => response.destroy()).pipe(response);
      });
      onward.on("error", () => response.destroy());
      response.on("close", () => onward.destroy());
    });
    await once(server.listen(0, "127.0.0.1").unref(), "listening");
    return Object.assign(relay, { url: `http://127.0.0.1:${server.address().port}`, cut: () => server.closeAllConnections() });
  }

  stop() {
    for (const child of this.children) child.kill();
    execFileSync(proa, ["down", "--data-dir", this.dir], { stdio: "pipe" });
    rmSync(this.dir, { recursive: true });
  }
}
