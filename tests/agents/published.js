// The table of results in docs/agents.md.

import fs from "node:fs";

import { here } from "./home.js";

const PAGE = `${here}/../../docs/agents.md`;
const TABLE = /^\| Tool call \|.*\n(\|.*\n)*/m;

/** Each agent's column by its heading, as an object from a row's title to its cell. */
export function publishedColumns() {
  const lines = TABLE.exec(fs.readFileSync(PAGE, "utf8"))?.[0].trim().split("\n") ?? ["| Tool call |"];
  const [headings, , ...rows] = lines.map((line) => line.split("|").slice(1, -1).map((cell) => cell.trim()));
  const column = (index) => Object.fromEntries(rows.map((cells) => [cells[0], cells[index]]));
  return Object.fromEntries(headings.slice(1).map((heading, index) => [heading, column(index + 1)]));
}

export function publish(heading, column) {
  const columns = { ...publishedColumns(), [heading]: column };
  const headings = Object.keys(columns).sort((a, b) => a.localeCompare(b));
  const lines = [
    `| Tool call | ${headings.join(" | ")} |`,
    `|---|${"---|".repeat(headings.length)}`,
    ...Object.keys(column).map((title) => `| ${title} | ${headings.map((one) => columns[one][title] ?? "?").join(" | ")} |`),
  ];
  fs.writeFileSync(PAGE, fs.readFileSync(PAGE, "utf8").replace(TABLE, () => `${lines.join("\n")}\n`));
}
