const numbers = new Intl.NumberFormat("en", { maximumFractionDigits: 1 });
const times = new Intl.DateTimeFormat("en", { timeStyle: "medium", hourCycle: "h23" });

export const number = (n: number) => numbers.format(n);
export const counted = (n: number, noun: string) => `${number(n)} ${noun}${n === 1 ? "" : "s"}`;
export const clock = (seconds: number) => times.format(seconds * 1000);
export const capitalized = (word: string) => word.charAt(0).toUpperCase() + word.slice(1);

export function age(seconds: number): string {
  const past = Math.max(Date.now() / 1000 - seconds, 0);
  if (past < 120) return `${Math.floor(past)}s`;
  if (past < 7200) return `${Math.floor(past / 60)}m`;
  return past < 172_800 ? `${Math.floor(past / 3600)}h` : `${Math.floor(past / 86_400)}d`;
}

export const amounts = {
  cpu: (millicores: number) => (millicores > 0 && millicores < 1000 ? `${Math.round(millicores)}m` : number(millicores / 1000)),
  memory(bytes: number) {
    const power = Math.min(Math.floor(Math.log2(bytes || 1) / 10), 5);
    return number(bytes / 1024 ** power) + (["", " KiB", " MiB", " GiB", " TiB", " PiB"][power] ?? "");
  },
};

export type Resource = keyof typeof amounts;
