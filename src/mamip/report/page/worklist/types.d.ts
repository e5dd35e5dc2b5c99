// What Python tells the worklist's page. See apps/worklist/front_page.py and apps/intake/views.py.

export interface View {
  arrivals: Arrival[];
  /** It is null while the scans of a large folder are being gathered. */
  table: Table | null;
  pacs: Pacs;
}

export interface Query {
  search: string;
  state: string;
  tracer: string;
  reader: string;
  sort: string;
  descending: boolean;
}

export interface Table {
  rows: Row[];
  page: number;
  rows_a_page: number;
  matching: number;
  total: number;
  to_check: number;
  states: Record<string, string>;
  tracers: string[];
  readers: string[];
}

export interface Row {
  name: string;
  group: string;
  address: string | null;
  second_read_address: string | null;
  patient_name: string;
  patient_id: string;
  birth_date: string;
  file_name: string;
  date: string;
  tracer: string;
  is_sample: boolean;
  assignable: ("patient_id" | "date")[];
  stage: string;
  stage_note: string;
  lesion_count: number | null;
  volume_ml: number | null;
  warnings: string;
  state: string;
  state_words: string;
  state_note: string;
  problem: string;
  readers: string[];
  open_by: string;
  comparisons: { date: string; address: string; objection: string; response: string }[];
}

export interface KnownPatient {
  scan_count: number;
  /** Each name that those scans state, with its date of birth. */
  people: string[];
}

export interface Arrival {
  id: string;
  label: string;
  is_under_way: boolean;
  standing: Standing;
  words: string;
  share: number | null;
  problem: string;
  notes: string[];
  can_retry: boolean;
  has_open_work: boolean;
  scans: ArrivedScan[];
}

export type Standing = "working" | "asking" | "not_added" | "waiting" | "added";

export interface ArrivedScan {
  key: string;
  title: string;
  status: "read" | "known" | "asking" | "refused" | "failed";
  message: string;
  address: string | null;
  question: Question | null;
}

export interface Question {
  fields: { name: string; value: string; label: string; unit: string; kind: "number" | "text" | "tick" }[];
  series: { name: string; words: string }[];
  has_parts: boolean;
}

export interface Pacs {
  is_set_up: boolean;
  can_be_set_up: boolean;
  form: Record<string, string | number | null>;
  problem: string;
}

export interface FoundStudy {
  study: Record<"uid" | "patient_id" | "birth_date" | "date" | "accession" | "description", string>;
  name: string;
  is_known: boolean;
}

export interface IntakeLimits {
  most_files: number;
  piece_bytes: number;
}
