// Requests to the server, and the token that they carry.

import { go } from "./route";

export type Query = Record<string, string>;

export class Refusal extends Error {
  constructor(
    readonly status: number,
    message: string,
  ) {
    super(message);
  }
}

/** Moves a token out of the address, so that a copied link or a screenshot does not carry it. */
export function takeToken(): boolean {
  const given = new URLSearchParams(location.hash.slice(1));
  const token = location.hash.startsWith("#token=") && given.get("token");
  if (!token) return false;
  localStorage.setItem("token", token);
  go({ ns: given.get("ns") ?? "" }, "replaceState");
  return true;
}

export async function request(path: string, query: Query, signal: AbortSignal): Promise<Response> {
  const headers = { Authorization: `Bearer ${encodeURIComponent(localStorage.getItem("token") ?? "")}` };
  const response = await fetch(`/api/${path}?${new URLSearchParams(query)}`, { headers, signal });
  if (!response.ok) throw new Refusal(response.status, (await response.text()).trim());
  return response;
}

/** Passes on the text of an answer as it comes. */
export async function readText(response: Response, each: (text: string) => void) {
  const reader = response.body?.pipeThrough(new TextDecoderStream()).getReader();
  for (let piece; (piece = await reader?.read()) && !piece.done; ) each(piece.value);
}

export const messageOf = (error: unknown) => (error instanceof Refusal ? error.message : "proa ui does not answer");
export const sleep = (ms: number) => new Promise((wake) => setTimeout(wake, ms));
