// What the server sends. Its Go types say what the fields mean.

export type Health = "good" | "busy" | "bad" | "idle";

export interface Ref {
  group?: string;
  kind: string;
  namespace?: string;
  name: string;
}

export interface Row extends Ref {
  uid: string;
  owner?: string;
  created: number;
  status: string;
  health: Health;
  ready?: number;
  wanted?: number;
  outdated?: number;
  revision?: string;
  images?: string;
  schedule?: string;
  node?: string;
  restarts?: number;
  finished?: boolean;
  cpu?: number;
  memory?: number;
  pods?: number;
  zone?: string;
}

export interface Sight {
  loading?: boolean;
  only?: string;
  refused?: string;
  lost?: string;
  unwatched?: boolean;
}

export interface Update {
  server: string;
  sight: Record<string, Sight>;
  rows?: Row[];
  gone?: string[];
}

export interface Problem {
  cause: string;
  summary: string;
  chain: (Ref & { state: string })[];
  affected?: Ref[];
  evidence?: string[];
  table?: { columns: string[]; rows: string[][] | null };
  logs?: string[];
  fixes?: { summary: string; script?: string; blanks?: string[] }[];
}

export interface Report {
  problems: Problem[];
  notes?: string[];
  unseen?: string[];
}

export interface Container {
  name: string;
  image: string;
  init?: boolean;
  foremost?: boolean;
  status: string;
  health: Health;
  restarts: number;
}

export interface Detail {
  yaml: string;
  labels?: Record<string, string>;
  containers?: Container[];
}

export interface ClusterEvent {
  uid: string;
  at: number;
  warning?: boolean;
  reason: string;
  message: string;
  count: number;
  about: Ref;
}

export interface Timeline {
  events: ClusterEvent[];
  total: number;
  end: number;
  step: number;
  normal: number[];
  warnings: number[];
}

export interface Sample {
  at: number;
  cpu: number;
  memory: number;
  measured: number;
}
